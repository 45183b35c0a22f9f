"""The maximum response bank (Varma and Zisserman, 2005)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_integer, check_positive
from torchtex._graphs import graphed
from torchtex.features.bank import FilterBank, check_odd_size, check_scales, turned_axes, unit_mass, zero_mean
from torchtex.features.descriptor import concatenate
from torchtex.features.filtering import apply_filters, response_norms


def mr8_kernels(
    sigmas: Sequence[float] = (1, 2, 4), orientations: int = 6, size: int = 49, round_sigma: float = 10.0
) -> Tensor:
    """38 kernels by default: edges, then bars, by scale and orientation; then a Gaussian and its Laplacian.

    Edges and bars are the first and second derivatives of Gaussians three times as long as wide.
    Each kernel's absolute values sum to one, and all but the Gaussian have zero mean.
    """
    check_scales(sigmas, "sigmas", low=0.3)
    check_integer(orientations, "orientations", 1, 64)
    check_odd_size(size)
    check_positive(round_sigma, "round_sigma")
    along, across = turned_axes(size, orientations)
    sigma = torch.tensor(sigmas, dtype=torch.float64)[:, None, None, None]
    u, v = (along / sigma).flatten(0, 1), (across / (3 * sigma)).flatten(0, 1)
    envelope = torch.exp(-(u**2 + v**2) / 2)
    squared = (along[:1] ** 2 + across[:1] ** 2) / round_sigma**2
    gaussian = torch.exp(-squared / 2)
    bars, laplacian = (
        zero_mean((u**2 - 1) * envelope, envelope),
        zero_mean((squared - 2) * gaussian, gaussian),
    )
    return unit_mass(torch.cat([u * envelope, bars, gaussian, laplacian])).float()


def maximum_response(batch: Tensor, kernels: Tensor, orientations: int = 6) -> Tensor:
    """The largest magnitude over the orientations of each edge and bar, then the last two responses."""
    oriented = response_norms(batch, kernels[:-2], orientations, math.inf)
    parts = [
        part.unflatten(1, (batch.shape[1], -1)) for part in (oriented, apply_filters(batch, kernels[-2:]))
    ]
    return concatenate(parts, 2).flatten(1, 2)


class MR8(FilterBank):
    """Eight responses a channel, invariant to turns by multiples of 180° / `orientations`."""

    def __init__(
        self,
        sigmas: Sequence[float] = (1, 2, 4),
        orientations: int = 6,
        size: int = 49,
        round_sigma: float = 10.0,
        *,
        learnable: bool = False,
    ) -> None:
        super().__init__(mr8_kernels(sigmas, orientations, size, round_sigma), learnable=learnable)
        self.orientations = orientations

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return maximum_response(batch, self.kernels, self.orientations)
