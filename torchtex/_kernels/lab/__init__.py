"""sRGB to CIELAB under daylight (IEC 61966-2-1; CIE 15)."""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive

_TO_XYZ = (0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227)
_WHITE = 0.95047, 1.0, 1.08883
MATRIX = tuple(tuple(value / white for value in row) for row, white in zip(_TO_XYZ, _WHITE, strict=True))
# Both curves are straight lines below these values.
DARK_SRGB, DARK_XYZ = 0.04045, 0.008856


def reference(images: Tensor) -> Tensor:
    """Grey or RGB `(B, C, H, W)` in [0, 1] to L*, a*, b*."""
    curved = ((images.clamp(min=DARK_SRGB) + 0.055) / 1.055) ** 2.4
    red, green, blue = curved.where(images > DARK_SRGB, images / 12.92).expand(-1, 3, -1, -1).unbind(1)
    xyz = torch.stack([(r * red).add(green, alpha=g).add(blue, alpha=b) for r, g, b in MATRIX], 1)
    x, y, z = (xyz.clamp(min=DARK_XYZ) ** (1 / 3)).where(xyz > DARK_XYZ, 7.787 * xyz + 4 / 29).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 1)


def empty_lab(images: Tensor) -> Tensor:
    return images.new_empty(images.shape[0], 3, *images.shape[2:])


srgb_to_lab = primitive("srgb_to_lab", reference, empty_lab)
