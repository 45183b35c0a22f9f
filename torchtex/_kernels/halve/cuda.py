"""Halving in Triton."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_block

_PIXELS = 256


def halve_maps(maps: Tensor, halves: Tensor) -> Any:
    count, channels, height, width = maps.shape
    if maps.dtype != torch.float32 or height * width >= 1 << 31:
        return NotImplemented
    blocks = triton.cdiv((height // 2) * (width // 2), _PIXELS)
    _halve[(count * channels * blocks,)](maps, halves, height, width, PIXELS=_PIXELS)


@triton.jit(do_not_specialize=["height", "width"])
def _halve(
    maps: tl.tensor, halves: tl.tensor, height: tl.tensor, width: tl.tensor, PIXELS: tl.constexpr
) -> None:
    pixels = (height // 2) * (width // 2)
    plane, pixel = locate_block(pixels, PIXELS)
    y, x = 2 * (pixel // (width // 2)), 2 * (pixel % (width // 2))
    corner = maps + plane * height * width + (y * width + x)
    total = tl.zeros((PIXELS,), tl.float32)
    for i in tl.static_range(-1, 3):
        for j in tl.static_range(-1, 3):
            inside = (y + i >= 0) & (y + i < height) & (x + j >= 0) & (x + j < width)
            weight = (3 if i == 0 or i == 1 else 1) * (3 if j == 0 or j == 1 else 1)
            total += weight * tl.load(corner + (i * width + j), inside, 0.0)
    down = 6 + (y > 0).to(tl.int32) + (y + 2 < height).to(tl.int32)
    across = 6 + (x > 0).to(tl.int32) + (x + 2 < width).to(tl.int32)
    tl.store(halves + plane * pixels + pixel, total / (down * across), pixel < pixels)
