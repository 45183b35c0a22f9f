"""The affine softmax in Numba. The logits of a block of pixels never leave the cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, run_parallel, strict_jit
from torchtex._kernels.cpu.products import BLOCK, LANES, fetch, four_products, larger, store_four
from torchtex._kernels.cpu.simd import load, power_of_two, splat, store, where_less

_PITCH = BLOCK + LANES  # not a power of two, or the rows would share their cache sets


def affine_softmax(features: Tensor, origin: Tensor, weights: Tensor, offsets: Tensor, shares: Tensor) -> Any:
    if features.dtype != torch.float32:
        return NotImplemented
    rows = np.arange(-(-len(weights) // 4) * 4) % len(weights)
    arrays = features.numpy(), origin.numpy(), weights.numpy()[rows], offsets.numpy()[rows], shares.numpy()
    blocks = len(features) * -(-features.shape[2] // BLOCK)
    run_parallel(_share, blocks, *arrays, item_cost=BLOCK * (weights.numel() // 8 + len(weights)))


@strict_jit
def _share(
    features: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    start: int,
    stop: int,
) -> None:
    (_, count, pixels), depth = shares.shape, len(origin)
    vectors, values = np.empty(depth * LANES, np.float32), np.empty((len(weights), _PITCH), np.float32)
    blocks, scales = -(-pixels // BLOCK), np.empty(BLOCK, np.float32)
    for item in range(start, stop):
        image, first = item // blocks, item % blocks * BLOCK
        length = min(BLOCK, pixels - first)
        for pixel in range(0, length, LANES):
            fetch(features, image, first + pixel, origin, vectors)
            highest, total = splat(-np.inf, LANES), splat(0, LANES)
            for k in range(0, count, 4):
                a, b, c, d = four_products(vectors, 0, LANES, weights, offsets, k, depth)
                store_four(values, k * _PITCH + pixel, _PITCH, a, b, c, d)
                highest = larger(highest, larger(larger(a, b), larger(c, d)))
            for at in range(pixel, count * _PITCH, _PITCH):
                value = _exp(load(values, at, LANES) - highest)
                store(values, at, value)
                total += value
            store(scales, pixel, splat(1, LANES) / total)
        for k in range(count):
            for pixel in range(length):
                shares[image, k, np.uintp(first + pixel)] = values[k, pixel] * scales[pixel]


@inline_jit
def _exp(x: Any) -> Any:
    """For x ≤ 0, within 2e-7 (1 - x) of its value. Results that would be near denormal are zero."""
    power = x * splat(1.4426950408889634, LANES)
    whole, fraction = power_of_two(power)
    series = splat(1.5403530e-4, LANES)
    for factor in 1.3333558e-3, 9.6181291e-3, 5.5504109e-2, 2.4022651e-1, 6.9314718e-1, 1.0:  # (ln 2)ⁿ / n!
        series = series * fraction + splat(factor, LANES)
    return where_less(power, splat(-100, LANES), splat(0, LANES), series * whole)
