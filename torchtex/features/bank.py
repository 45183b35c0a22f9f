"""The module that owns a bank's kernels, and the pieces that kernels are built from."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex._checks import check_float, check_integer, check_positive
from torchtex._graphs import graphed
from torchtex.features.descriptor import Descriptor
from torchtex.features.filtering import apply_filters, gaussian_radius

_LARGEST = 1023


class FilterBank(Descriptor):
    """The responses `(B, C * K, H, W)` to `kernels` `(K, h, w)`, which train if `learnable`."""

    kernels: Tensor

    def __init__(self, kernels: Tensor, *, learnable: bool = False) -> None:
        super().__init__()
        check_float(kernels, "kernels", "K, h, w")
        self.kernels = weights(kernels, learnable)
        self.radius = max(kernels.shape[1:]) // 2

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return apply_filters(batch, self.kernels)

    def extra_repr(self) -> str:
        return f"kernels={tuple(self.kernels.shape)}, learnable={self.kernels.requires_grad}"


def weights(values: Tensor, learnable: bool) -> Tensor:
    """A parameter or a buffer: either is in the `state_dict`, under the same name."""
    if not isinstance(learnable, bool):
        raise TypeError(f"learnable must be True or False, got {learnable!r}")
    return (nn.Parameter if learnable else nn.Buffer)(values.detach().clone())


def check_odd_size(size: int, low: int = 3) -> None:
    check_integer(size, "size", low, _LARGEST)
    if size % 2 == 0:
        raise ValueError(f"size must be odd, got {size}")


def check_scales(values: Sequence[float], name: str, low: float = 0, high: float = math.inf) -> None:
    if isinstance(values, str) or not isinstance(values, Sequence) or not values:
        raise ValueError(f"{name} must be a list of one number or more, got {values!r}")
    for value in values:
        check_positive(value, f"each of {name}")
        if not low <= value <= high:
            raise ValueError(f"each of {name} must be from {low} to {high}, got {value}")


def covering_size(sigma: float) -> int:
    """The side of a kernel that reaches three standard deviations."""
    size = 2 * gaussian_radius(min(sigma, _LARGEST // 2)) + 1
    if size > _LARGEST:
        raise ValueError(f"kernels must be at most {_LARGEST} pixels wide, which σ = {sigma:g} exceeds")
    return size


def turned_axes(size: int, orientations: int) -> tuple[Tensor, Tensor]:
    """Coordinates along and across each of the evenly spaced directions: two `(orientations, size, size)`.

    Direction θ is (cos θ, sin θ), with x to the right and y down.
    """
    x = torch.arange(size, dtype=torch.float64) - size // 2
    y = x[:, None]
    angles = (torch.arange(orientations, dtype=torch.float64) * math.pi / orientations)[:, None, None]
    return x * angles.cos() + y * angles.sin(), y * angles.cos() - x * angles.sin()


def zero_mean(kernels: Tensor, envelope: Tensor) -> Tensor:
    """Remove each kernel's response to flat light with a share of its envelope, so its rim stays at zero."""
    return kernels - envelope * kernels.sum((-2, -1), keepdim=True) / envelope.sum((-2, -1), keepdim=True)


def unit_mass(kernels: Tensor) -> Tensor:
    return kernels / kernels.abs().sum((-2, -1), keepdim=True)
