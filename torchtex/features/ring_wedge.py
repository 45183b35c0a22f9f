"""Rings and wedges of the frequency plane (Coggins and Jain, 1985; Haddad, 2007, section 2.1.1)."""

import math

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer
from torchtex._graphs import graphed
from torchtex.features.bank import FilterBank, check_odd_size, turned_axes, zero_mean
from torchtex.features.filtering import apply_filters
from torchtex.features.tiling import in_strips

_HIGHEST_RING = 0.35  # cycles a pixel


def ring_wedge_kernels(rings: int = 5, wedges: int = 5, size: int = 25) -> Tensor:
    """`(rings + wedges, size, size)`: the rings from fine to coarse, then the wedges from 0°.

    All have zero mean and a peak gain of one. The rings peak at evenly spaced log-frequencies,
    from 0.35 cycles a pixel down to 1.5 cycles a kernel.
    """
    check_integer(rings, "rings", 1, 64)
    check_integer(wedges, "wedges", 1, 64)
    check_odd_size(size, 5)
    grid = 4 * size + 1
    along, across = (axis / grid for axis in turned_axes(grid, wedges))
    frequency = along[0].hypot(across[0])

    spacing = math.log(_HIGHEST_RING * size / 1.5) / max(rings - 1, 1)
    peaks = math.log(_HIGHEST_RING) - spacing * torch.arange(rings, dtype=torch.float64)
    ring_gains = _bell(frequency.log() - peaks[:, None, None], spacing)
    # Fading out before the plane's corners keeps diagonal wedges no longer than upright ones.
    band = frequency.sign() * torch.exp(-((frequency / 0.45) ** 8))
    wedge_gains = _bell(across.atan2(along.abs()), math.pi / wedges) * band

    gains = torch.fft.ifftshift(torch.cat([ring_gains, wedge_gains]), dim=(1, 2))
    kernels = torch.fft.ifft2(gains).real.roll((size // 2, size // 2), (1, 2))[:, :size, :size]
    distance = torch.hypot(*turned_axes(size, 1)) / (size // 2 + 1)
    taper = torch.cos(math.pi / 2 * distance.clamp(max=1))
    kernels = zero_mean(kernels * taper, taper)
    return (kernels / torch.fft.rfft2(kernels, (grid, grid)).abs().amax((1, 2), keepdim=True)).float()


def _bell(offset: Tensor, width: float) -> Tensor:
    """A Gaussian that falls to a half at `width` / 2, where its neighbour takes over."""
    return 0.5 ** ((2 * offset / width) ** 2)


def sorted_ring_wedge(batch: Tensor, kernels: Tensor, rings: int) -> Tensor:
    """Responses `(B, C * K, H, W)`: the rings', then the magnitudes of the wedges' from the largest down."""

    def describe(strip: Tensor) -> Tensor:
        planes = apply_filters(strip, kernels).unflatten(1, (strip.shape[1], -1)).unbind(2)
        wedges = [plane.abs() for plane in planes[rings:]]
        # An insertion sort of whole planes: `torch.sort` is many times slower on so short an axis.
        for last in range(1, len(wedges)):
            for i in range(last, 0, -1):
                wedges[i - 1], wedges[i] = wedges[i - 1].maximum(wedges[i]), wedges[i - 1].minimum(wedges[i])
        return torch.stack([*planes[:rings], *wedges], dim=2).flatten(1, 2)

    check_images(batch)
    return in_strips(describe, batch, kernels.shape[1] // 2)


class RingWedge(FilterBank):
    """Band-pass rings for scale and wedges for direction: `rings + wedges` responses a channel."""

    def __init__(self, rings: int = 5, wedges: int = 5, size: int = 25, *, learnable: bool = False) -> None:
        super().__init__(ring_wedge_kernels(rings, wedges, size), learnable=learnable)


class SortedRingWedge(FilterBank):
    """The ring/wedge bank, made invariant to turns by multiples of 180° / `wedges` by sorting the wedges."""

    def __init__(self, rings: int = 5, wedges: int = 6, size: int = 25, *, learnable: bool = False) -> None:
        super().__init__(ring_wedge_kernels(rings, wedges, size), learnable=learnable)
        self.rings = rings

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return sorted_ring_wedge(batch, self.kernels, self.rings)
