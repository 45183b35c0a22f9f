"""The affine softmax in Triton, and the long sum of its backward pass."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_block

MOST_SHARES = 1024  # more would not fit in the registers
_RUN = 2048  # pixels that a program sums. cuBLAS gives a whole image to one, and leaves the GPU idle


def affine_softmax(features: Tensor, origin: Tensor, weights: Tensor, offsets: Tensor, shares: Tensor) -> Any:
    (images, depth, pixels), count = features.shape, len(weights)
    if features.dtype != torch.float32 or count > MOST_SHARES:
        return NotImplemented
    padded = triton.next_power_of_2(count)
    block = min(4096 // padded, 512)
    _share[(images * triton.cdiv(pixels, block),)](
        features,
        origin,
        weights,
        offsets,
        shares,
        pixels,
        COUNT=count,
        DEPTH=depth,
        SHARES=padded,
        PIXELS=block,
    )


def pixel_products(first: Tensor, second: Tensor, products: Tensor) -> Any:
    (images, count, pixels), depth = first.shape, second.shape[1]
    if first.dtype != torch.float32:
        return NotImplemented
    runs, rows, columns = triton.cdiv(pixels, _RUN), 32, 16
    parts = products.new_empty(images, runs, count, depth)
    _multiply[(images * runs, triton.cdiv(count, rows), triton.cdiv(depth, columns))](
        first, second, parts, pixels, COUNT=count, DEPTH=depth, ROWS=rows, COLUMNS=columns, RUN=_RUN, STEP=64
    )
    torch.sum(parts, 1, out=products)


@triton.jit
def _share(
    features: tl.tensor,
    origin: tl.tensor,
    weights: tl.tensor,
    offsets: tl.tensor,
    shares: tl.tensor,
    pixels: tl.tensor,
    COUNT: tl.constexpr,
    DEPTH: tl.constexpr,
    SHARES: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    image, pixel = locate_block(pixels, PIXELS)
    pixel, k = pixel[None, :], tl.arange(0, SHARES)[:, None]
    logits = tl.zeros((SHARES, PIXELS), tl.float32)
    for d in range(DEPTH):
        x = tl.load(features + (image * DEPTH + d) * pixels + pixel, pixel < pixels, 0.0)
        logits += tl.load(weights + k * DEPTH + d, k < COUNT, 0.0) * (x - tl.load(origin + d))
    logits = tl.where(k < COUNT, logits + tl.load(offsets + k, k < COUNT, 0.0), -float("inf"))
    powers = tl.exp(logits - tl.max(logits, 0)[None, :])
    result = powers * (1 / tl.sum(powers, 0))[None, :]
    tl.store(shares + (image * COUNT + k) * pixels + pixel, result, (k < COUNT) & (pixel < pixels))


@triton.jit
def _multiply(
    first: tl.tensor,
    second: tl.tensor,
    parts: tl.tensor,
    pixels: tl.tensor,
    COUNT: tl.constexpr,
    DEPTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    RUN: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    program, runs = tl.program_id(0), tl.cdiv(pixels, RUN)
    image = (program // runs).to(tl.int64)
    k = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    d = tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, RUN, STEP):
        pixel = program % runs * RUN + start + tl.arange(0, STEP)
        across, down = pixel[None, :], pixel[:, None]
        left = tl.load(first + (image * COUNT + k) * pixels + across, (k < COUNT) & (across < pixels), 0.0)
        right = tl.load(second + (image * DEPTH + d) * pixels + down, (d < DEPTH) & (down < pixels), 0.0)
        total = tl.dot(left, right, total, input_precision="tf32x3")
    tl.store(parts + (program.to(tl.int64) * COUNT + k) * DEPTH + d, total, (k < COUNT) & (d < DEPTH))
