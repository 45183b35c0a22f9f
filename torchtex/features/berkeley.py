"""Quadrature pairs of elongated Gaussian derivatives (Martin, Fowlkes and Malik, 2004)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_integer, check_positive
from torchtex.features.bank import FilterBank, check_scales, covering_size, turned_axes, unit_mass, zero_mean

SIGMAS = (1.0, math.sqrt(2))


def berkeley_kernels(
    sigmas: Sequence[float] = SIGMAS, orientations: int = 6, elongation: float = 2.0
) -> Tensor:
    """`(sigmas * orientations * 2, size, size)`: a Gaussian's second derivative, then its Hilbert transform.

    Each kernel has zero mean, and its absolute values sum to one.
    """
    from scipy.special import dawsn  # slow to import

    check_scales(sigmas, "sigmas", low=0.3)
    check_integer(orientations, "orientations", 1, 64)
    check_positive(elongation, "elongation")
    along, across = turned_axes(covering_size(max(sigmas) * max(elongation, 1)), orientations)
    width = math.sqrt(2) * torch.tensor(sigmas, dtype=torch.float64)[:, None, None, None]
    u, ridge = along / width, torch.exp(-((across / (elongation * width)) ** 2))
    envelope = torch.exp(-(u**2)) * ridge
    even = zero_mean((2 * u**2 - 1) * envelope, envelope)
    # The Hilbert transform of a Gaussian is Dawson's integral; this is its second derivative.
    odd = ((2 * u**2 - 1) * torch.tensor(dawsn(u.cpu().numpy())) - u) * ridge
    return unit_mass(torch.stack([even, odd], dim=2).flatten(0, 2)).float()


class Berkeley(FilterBank):
    """An even and an odd response for each scale and, within it, each orientation."""

    def __init__(
        self,
        sigmas: Sequence[float] = SIGMAS,
        orientations: int = 6,
        elongation: float = 2.0,
        *,
        learnable: bool = False,
    ) -> None:
        super().__init__(berkeley_kernels(sigmas, orientations, elongation), learnable=learnable)
