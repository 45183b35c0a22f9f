"""Image pyramids (Burt and Adelson, 1983). A cell of level n lies over the middle of 2ⁿ x 2ⁿ pixels."""

from torch import Tensor
from torch.nn.functional import interpolate, pad

from torchtex._kernels.halve import halve_maps, reference
from torchtex._modes import is_differentiated


def halve(maps: Tensor) -> Tensor:
    """The next coarser level of `(B, C, H, W)`, by the weights 1, 3, 3, 1. An odd side rounds up."""
    if maps.shape[2] % 2 or maps.shape[3] % 2:
        maps = pad(maps, (0, maps.shape[3] % 2, 0, maps.shape[2] % 2), "replicate")
    return reference(maps) if is_differentiated(maps) else halve_maps(maps)


def double(maps: Tensor) -> Tensor:
    return interpolate(maps, scale_factor=2.0, mode="bilinear")


def pyramid(maps: Tensor, levels: int) -> list[Tensor]:
    result = [maps]
    while len(result) < levels:
        result.append(halve(result[-1]))
    return result
