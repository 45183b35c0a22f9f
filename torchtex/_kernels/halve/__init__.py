"""One step up an image pyramid."""

from torch import Tensor
from torch.nn.functional import interpolate

from torchtex._kernels.dispatch import primitive


def reference(maps: Tensor) -> Tensor:
    """`(B, C, H, W)` to half its size, by the weights 1, 3, 3, 1 clipped at the edge."""
    return interpolate(maps, scale_factor=0.5, mode="bilinear", antialias=True)


def empty_halves(maps: Tensor) -> Tensor:
    return maps.new_empty(*maps.shape[:2], maps.shape[2] // 2, maps.shape[3] // 2)


halve_maps = primitive("halve_maps", reference, empty_halves)
