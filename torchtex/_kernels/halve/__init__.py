"""One step up an image pyramid."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._kernels.dispatch import primitive


def reference(maps: Tensor) -> Tensor:
    """`(B, C, H, W)` to half its size, by the weights 1, 3, 3, 1 clipped at the edge. H and W are even."""
    return _sums(maps) / _sums(torch.ones_like(maps[:1, :1]))


def _sums(maps: Tensor) -> Tensor:
    x = pad(maps, (1, 1, 1, 1))
    x = (x[:, :, :-3:2] + x[:, :, 3::2]) + 3 * (x[:, :, 1:-2:2] + x[:, :, 2:-1:2])
    return (x[..., :-3:2] + x[..., 3::2]) + 3 * (x[..., 1:-2:2] + x[..., 2:-1:2])


def empty_halves(maps: Tensor) -> Tensor:
    return maps.new_empty(*maps.shape[:2], maps.shape[2] // 2, maps.shape[3] // 2)


halve_maps = primitive("halve_maps", reference, empty_halves)
