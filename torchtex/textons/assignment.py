"""Giving each pixel a texton (Haddad, 2007, section 2.2)."""

from torch import Tensor

from torchtex._checks import check_float, check_images, check_same_device
from torchtex._kernels.nearest import nearest_centre
from torchtex.features.descriptor import at_least_single


def assign_textons(features: Tensor, centres: Tensor) -> Tensor:
    """Vectors `(B, D, H, W)` to the index `(B, H, W)` of the nearest of `(K, D)` centres.

    Codes have no gradient; `soft_assign_textons` has one. A vector that holds NaN gets code 0.
    """
    check_centres(features, centres)
    features = at_least_single(features.detach())
    return nearest_centre(features, centres.detach().to(features.dtype))


def check_centres(features: Tensor, centres: Tensor) -> None:
    check_images(features, "features", axes="B, D, H, W")
    check_float(centres, "centres", "K, D")
    if centres.shape[0] == 0 or centres.shape[1] != features.shape[1]:
        raise ValueError(
            f"centres must have shape (K, {features.shape[1]}) to match features, got {tuple(centres.shape)}"
        )
    check_same_device(features=features, centres=centres)
