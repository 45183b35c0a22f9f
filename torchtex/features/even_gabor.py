"""Even Gabor filters, a saturating non-linearity and local energy (Jain and Farrokhnia, 1991)."""

import math
from collections.abc import Sequence

from torch import Tensor

from torchtex._checks import check_images, check_integer, check_positive
from torchtex._graphs import graphed
from torchtex._modes import is_differentiated
from torchtex.features.bank import FilterBank, check_scales
from torchtex.features.descriptor import at_least_single, concatenate
from torchtex.features.filtering import apply_filters, gaussian_radius, gaussian_taps
from torchtex.features.gabor import envelope_sigma, gabor_kernels

# 64√2 down to 4√2 cycles across an image 256 pixels wide, as in Chang, Bowyer and Sivagurunath (1999).
FREQUENCIES = tuple(math.sqrt(2) / 2**octave for octave in range(2, 7))


def even_gabor_kernels(frequencies: Sequence[float] = FREQUENCIES, orientations: int = 4) -> Tensor:
    """`(frequencies * orientations, size, size)`: zero mean, unit gain, and an octave wide."""
    check_integer(orientations, "orientations", 2, 64)
    return 2 * gabor_kernels(frequencies, orientations, 1, _elongation(orientations))[:, :, 0].flatten(0, 1)


def even_gabor_energy(
    batch: Tensor, kernels: Tensor, frequencies: Sequence[float] = FREQUENCIES, gain: float = 64.0
) -> Tensor:
    """`(B, C * K, H, W)`: |tanh(`gain` x response)|, averaged under a Gaussian of half a wavelength."""
    check_images(batch)
    check_scales(frequencies, "frequencies", high=0.5)
    check_positive(gain, "gain")
    count, channels, height, width = batch.shape
    if kernels.shape[0] % len(frequencies):
        raise ValueError(f"kernels must divide among {len(frequencies)} frequencies, got {kernels.shape[0]}")
    orientations, centre = kernels.shape[0] // len(frequencies), kernels.shape[1] // 2
    energies = []
    for frequency, octave in zip(frequencies, kernels.split(orientations), strict=True):
        reach = min(_kernel_radius(frequency, orientations), centre)  # fine filters are mostly zeros
        span = slice(centre - reach, centre + reach + 1)
        responses = apply_filters(at_least_single(batch), 2 * gain * at_least_single(octave[:, span, span]))
        # tanh x = 2 (σ(2x) - ½), and σ is three times as quick.
        blobs = (
            responses.abs().sigmoid() - 0.5
            if is_differentiated(responses)
            else responses.abs_().sigmoid_().sub_(0.5)
        )
        taps = gaussian_taps(0.5 / frequency, blobs)
        energies.append(
            apply_filters(blobs, (taps, 2 * taps)).view(count, channels, orientations, height, width)
        )
    return concatenate(energies, 2).flatten(1, 2).to(batch.dtype)


def _elongation(orientations: int) -> float:
    """Makes neighbouring orientations meet at half their gain, as neighbouring octaves do."""
    return 1 / (3 * math.tan(math.pi / 2 / orientations))


def _kernel_radius(frequency: float, orientations: int) -> int:
    return gaussian_radius(envelope_sigma(frequency, 1) * max(_elongation(orientations), 1))


class EvenGabor(FilterBank):
    """Local energy in [0, 1] for each frequency and, within it, each orientation.

    The default `gain` is the paper's 0.25 a grey level, for images in [0, 1].
    """

    def __init__(
        self,
        frequencies: Sequence[float] = FREQUENCIES,
        orientations: int = 4,
        gain: float = 64.0,
        *,
        learnable: bool = False,
    ) -> None:
        check_positive(gain, "gain")
        super().__init__(even_gabor_kernels(frequencies, orientations), learnable=learnable)
        self.frequencies, self.gain = tuple(frequencies), gain
        self.radius += gaussian_radius(0.5 / min(frequencies))

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return even_gabor_energy(batch, self.kernels, self.frequencies, self.gain)
