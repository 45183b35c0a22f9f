"""Boundaries drawn on their image."""

from torch import Tensor

from torchtex._arrays import Array
from torchtex._checks import check_float
from torchtex.boundaries.cues import as_photographs
from torchtex.boundaries.exposure import stretched

INK = (1.0, 0.9, 0.0)
DIMMING = 0.7


def overlay_boundaries(image: Array, strength: Tensor) -> Tensor:
    """An RGB `(3, H, W)` picture of a dimmed `(C, H, W)` image, yellow where `(H, W)` strengths are high."""
    image = as_photographs(image, "image", "C, H, W")
    check_float(strength, "strength", "H, W")
    if strength.shape != image.shape[1:]:
        raise ValueError(f"strength must have size {tuple(image.shape[1:])}, got {tuple(strength.shape)}")
    return inked(stretched(image[None])[0].nan_to_num(0), strength)


def inked(picture: Tensor, strength: Tensor) -> Tensor:
    dimmed = DIMMING * picture
    return dimmed.lerp(dimmed.new_tensor(INK)[:, None, None], (2 * strength.float() - 0.1).clamp(0, 1))
