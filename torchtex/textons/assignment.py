"""Giving each pixel a texton (Haddad, 2007, section 2.2)."""

import math

import torch
from torch import Tensor, nn

from torchtex._checks import check_float, check_images, check_positive, check_same_device
from torchtex._kernels import softmax
from torchtex._kernels.nearest import nearest_centre
from torchtex._modes import holds_values, is_differentiated
from torchtex._precision import without_autocast
from torchtex.features.descriptor import at_least_single


def assign_textons(features: Tensor, centres: Tensor) -> Tensor:
    """Vectors `(B, D, H, W)` to the index `(B, H, W)` of the nearest of `(K, D)` centres.

    Codes have no gradient; `soft_assign_textons` has one. A vector that holds NaN gets code 0.
    """
    check_centres(features, centres)
    if centres.is_cpu and holds_values(centres) and not math.isfinite(centres.detach().abs().max()):
        raise ValueError(f"centres must be finite, got {centres[~centres.isfinite()][0]}")
    features = at_least_single(features.detach())
    return nearest_centre(features, centres.detach().to(features.dtype))


def soft_assign_textons(features: Tensor, centres: Tensor, temperature: float = 1.0) -> Tensor:
    """Vectors `(B, D, H, W)` to shares `(B, K, H, W)`: the softmax of -|x - centre|² / `temperature`.

    Gradients reach features and centres. As the temperature falls, it tends to `assign_textons`, one-hot.
    """
    check_centres(features, centres)
    check_positive(temperature, "temperature")
    return soft_shares(features, centres, temperature)


def soft_shares(features: Tensor, centres: Tensor, temperature: float | Tensor) -> Tensor:
    vectors = at_least_single(features)
    origin = centres[0].detach().to(vectors.dtype)  # products cancel badly far from zero
    shifted = centres.to(vectors.dtype) - origin
    weights, offsets = 2 / temperature * shifted, shifted.square().sum(1) / -temperature
    # The kernel has a backward pass, so only the other kinds of derivative need the reference.
    share = softmax.reference if is_differentiated() else softmax.affine_softmax
    with without_autocast(features):
        shares = share(vectors.flatten(2), origin, weights, offsets)
    return shares.unflatten(2, features.shape[2:]).to(features.dtype)


class SoftTextons(nn.Module):
    """`soft_assign_textons` with `(K, D)` centres that train, such as those of a fitted dictionary."""

    def __init__(self, centres: Tensor, temperature: float = 1.0) -> None:
        super().__init__()
        check_float(centres, "centres", "K, D")
        check_positive(temperature, "temperature")
        self.centres, self.temperature = nn.Parameter(centres.detach().clone()), temperature

    def forward(self, features: Tensor) -> Tensor:
        return soft_assign_textons(features, self.centres, self.temperature)


def usual_gap(centres: Tensor) -> Tensor:
    """The median distance from a centre to the nearest other one. It is infinite if they are all the same."""
    distances = torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist")
    return distances.where(distances > 0, torch.inf).amin(1).median()


def check_centres(features: Tensor, centres: Tensor) -> None:
    check_images(features, "features", axes="B, D, H, W")
    check_float(centres, "centres", "K, D")
    if centres.shape[0] == 0 or centres.shape[1] != features.shape[1]:
        raise ValueError(
            f"centres must have shape (K, {features.shape[1]}) to match features, got {tuple(centres.shape)}"
        )
    check_same_device(features=features, centres=centres)
