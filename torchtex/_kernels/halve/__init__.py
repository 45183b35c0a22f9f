"""One step up an image pyramid."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from torchtex._kernels.dispatch import primitive


def reference(maps: Tensor) -> Tensor:
    """`(B, C, H, W)` to half its size, by the weights 1, 3, 3, 1 clipped at the edge. H and W are even."""
    return _means(maps) / _means(torch.ones_like(maps[:1, :1]))


def _means(maps: Tensor) -> Tensor:
    """Three means of two neighbours make those weights."""
    return avg_pool2d(avg_pool2d(avg_pool2d(maps, 2, 1, padding=1), 2, 1), 2)


def empty_halves(maps: Tensor) -> Tensor:
    return maps.new_empty(*maps.shape[:2], maps.shape[2] // 2, maps.shape[3] // 2)


halve_maps = primitive("halve_maps", reference, empty_halves)
