"""Nearest centre in Triton: a matrix product whose result never leaves the registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_block


def nearest_centre(features: Tensor, centres: Tensor, codes: Tensor) -> Any:
    if features.dtype != torch.float32:
        return NotImplemented
    count, depth = centres.shape
    pixels, block = codes.shape[1] * codes.shape[2], 128
    _assign[(len(codes) * triton.cdiv(pixels, block),)](
        features,
        centres,
        codes,
        pixels,
        COUNT=count,
        DEPTH=depth,
        PIXELS=block,
        CENTRES=min(64, max(16, triton.next_power_of_2(count))),
        FEATURES=16,
        num_warps=8 if count > 64 and depth > 16 else 4,  # two loops' addresses would spill from four
    )


@triton.jit
def _assign(
    features: tl.tensor,
    centres: tl.tensor,
    codes: tl.tensor,
    pixels: tl.tensor,
    COUNT: tl.constexpr,
    DEPTH: tl.constexpr,
    PIXELS: tl.constexpr,
    CENTRES: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    image, pixel = locate_block(pixels, PIXELS)
    least = tl.full((PIXELS,), float("inf"), tl.float32)
    winner = tl.zeros((PIXELS,), tl.int32)
    for first_centre in range(0, COUNT, CENTRES):
        k = first_centre + tl.arange(0, CENTRES)
        products = tl.zeros((PIXELS, CENTRES), tl.float32)
        norms = tl.where(k < COUNT, 0.0, float("inf"))
        for first_feature in range(0, DEPTH, FEATURES):
            d = first_feature + tl.arange(0, FEATURES)
            # |x - c|² = |x|² - 2 x·c + |c|² cancels badly far from zero, so measure from the first centre.
            origin = tl.load(centres + d, d < DEPTH, 0.0)
            inside = (pixel < pixels)[:, None] & (d < DEPTH)[None, :]
            x = tl.load(features + (image * DEPTH + d[None, :]) * pixels + pixel[:, None], inside, 0.0)
            c = tl.load(
                centres + k[None, :] * DEPTH + d[:, None], (k < COUNT)[None, :] & (d < DEPTH)[:, None], 0.0
            )
            c -= origin[:, None]
            products = tl.dot(x - origin[None, :], c, products, input_precision="tf32x3")
            norms += tl.sum(c * c, 0)
        distances = norms[None, :] - 2 * products
        nearest = tl.min(distances, 1)
        index = tl.min(tl.where(distances == nearest[:, None], k[None, :], COUNT - 1), 1)
        winner = tl.where(nearest < least, index, winner)
        least = tl.where(nearest < least, nearest, least)
    tl.store(codes + image * pixels + pixel, winner.to(tl.int64), pixel < pixels)
