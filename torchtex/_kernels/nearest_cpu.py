"""Nearest centre in Numba: 16 pixels against 4 centres at a time, in registers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.simd import load, splat, store, where_less

LANES = 16
BLOCK = 256  # pixels copied at a time, so that their features stay in the first-level cache


def nearest_centre(features: Tensor, centres: Tensor, codes: Tensor) -> Any:
    if features.dtype != torch.float32:
        return NotImplemented
    # |x - c|² = |x|² - 2 x·c + |c|² cancels badly far from zero, so measure from the first centre.
    origin = centres.numpy()[0]
    shifted = np.zeros((-(-len(centres) // 4) * 4, len(origin)), np.float32)  # the padding ties with it
    shifted[: len(centres)] = centres.numpy() - origin
    pixels = codes[0].numel()
    run_parallel(
        _assign,
        len(codes) * -(-pixels // BLOCK),
        features.numpy().reshape(len(codes), -1, pixels),
        origin,
        -2 * shifted,
        np.square(shifted).sum(1),
        codes.numpy().reshape(-1, pixels),
        item_cost=BLOCK * shifted.size // 8,
    )


@jit
def _assign(
    features: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    norms: np.ndarray,
    codes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, depth, pixels = features.shape
    blocks = -(-pixels // BLOCK)
    block, winners = np.zeros((depth, BLOCK), np.float32), np.empty(BLOCK, np.float32)
    for item in range(start, stop):
        image, first = item // blocks, item % blocks * BLOCK
        count = copy_block(features[image], first, origin, block)
        for pixel in range(0, count, LANES):
            least, winner = splat(np.inf, LANES), splat(0, LANES)
            for k in range(0, len(norms), 4):
                a, b, c, d = four_products(block, pixel, weights, norms, k, depth)
                least, winner = _challenge(least, winner, a, k)
                least, winner = _challenge(least, winner, b, k + 1)
                least, winner = _challenge(least, winner, c, k + 2)
                least, winner = _challenge(least, winner, d, k + 3)
            store(winners, pixel, winner)
        result = codes[image, first:]
        for pixel in range(count):
            result[pixel] = np.int32(winners[pixel])


@jit
def _challenge(least: Any, winner: Any, distance: Any, index: int) -> tuple[Any, Any]:
    return where_less(distance, least, distance, least), where_less(
        distance, least, splat(index, LANES), winner
    )


@jit
def copy_block(features: np.ndarray, first: int, origin: np.ndarray, block: np.ndarray) -> int:
    """Fill `block` with the vectors from `first` on, measured from `origin`. Returns how many there were."""
    count = min(BLOCK, features.shape[1] - first)
    for d in range(len(origin)):
        values, offset = features[d, first:], origin[d]
        for pixel in range(count):
            block[d, pixel] = values[pixel] - offset
    return count


@inline_jit
def four_products(
    block: np.ndarray, pixel: int, rows: np.ndarray, offsets: np.ndarray, first: int, depth: int
) -> tuple[Any, Any, Any, Any]:
    """`offsets + rows @ block` for four rows from `first` and one vector of pixels."""
    i, j, k, m = np.uintp(first), np.uintp(first + 1), np.uintp(first + 2), np.uintp(first + 3)
    a, b = splat(offsets[i], LANES), splat(offsets[j], LANES)
    c, d = splat(offsets[k], LANES), splat(offsets[m], LANES)
    for feature in range(depth):
        x = load(block, feature * BLOCK + pixel, LANES)
        a += x * splat(rows[i, feature], LANES)
        b += x * splat(rows[j, feature], LANES)
        c += x * splat(rows[k, feature], LANES)
        d += x * splat(rows[m, feature], LANES)
    return a, b, c, d
