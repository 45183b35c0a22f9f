"""Gabor filters: plane waves under a Gaussian (Haddad, 2007, section 2.1.2)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_choice, check_integer, check_positive
from torchtex._graphs import graphed
from torchtex.features.bank import FilterBank, check_scales, covering_size, turned_axes, zero_mean
from torchtex.features.filtering import apply_filters, response_norms

_PARTS = {"magnitude": slice(2), "even": slice(1), "odd": slice(1, 2), "both": slice(2)}


def gabor_kernels(
    frequencies: Sequence[float] = (0.25, 0.125, 0.0625),
    orientations: int = 6,
    bandwidth: float = 1.0,
    elongation: float = 1.0,
) -> Tensor:
    """`(frequencies, orientations, 2, size, size)`: the cosine and the sine of each wave, with zero mean.

    Frequencies are in cycles a pixel and `bandwidth` in octaves. The envelope has unit mass, and is
    `elongation` times longer along the crests than across them.
    """
    check_scales(frequencies, "frequencies", high=0.5)
    check_integer(orientations, "orientations", 1, 64)
    check_positive(bandwidth, "bandwidth")
    check_positive(elongation, "elongation")
    frequency = torch.tensor(frequencies, dtype=torch.float64)[:, None, None, None]
    sigma = envelope_sigma(1, bandwidth) / frequency
    size = covering_size(envelope_sigma(min(frequencies), bandwidth) * max(elongation, 1))
    along, across = turned_axes(size, orientations)
    envelope = torch.exp(-(along**2 + (across / elongation) ** 2) / (2 * sigma**2))
    envelope = envelope / (2 * math.pi * elongation * sigma**2)
    phase = 2 * math.pi * frequency * along
    return torch.stack([zero_mean(envelope * phase.cos(), envelope), envelope * phase.sin()], dim=2).float()


def envelope_sigma(frequency: float, bandwidth: float) -> float:
    """The σ at which the gain is over a half across `bandwidth` octaves."""
    return math.sqrt(math.log(2) / 2) / (math.pi * frequency * math.tanh(bandwidth * math.log(2) / 2))


def gabor_magnitude(batch: Tensor, kernels: Tensor) -> Tensor:
    """The amplitude `(B, C * K / 2, H, W)` under each cosine and sine pair of `kernels` `(K, h, w)`."""
    return response_norms(batch, kernels, 2, 2)


class Gabor(FilterBank):
    """A response for each frequency and, within it, each orientation.

    `part` is "magnitude", which ignores phase; "even" (cosine, as in Haddad's thesis); "odd"; or "both".
    """

    def __init__(
        self,
        frequencies: Sequence[float] = (0.25, 0.125, 0.0625),
        orientations: int = 6,
        bandwidth: float = 1.0,
        elongation: float = 1.0,
        part: str = "magnitude",
        *,
        learnable: bool = False,
    ) -> None:
        check_choice(part, "part", _PARTS)
        kernels = gabor_kernels(frequencies, orientations, bandwidth, elongation)
        super().__init__(kernels[:, :, _PARTS[part]].flatten(0, 2), learnable=learnable)
        self.part = part

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return (gabor_magnitude if self.part == "magnitude" else apply_filters)(batch, self.kernels)
