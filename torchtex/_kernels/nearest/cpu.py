"""Nearest centre in Numba: 16 pixels against 4 centres at a time, in registers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.cpu.products import BLOCK, LANES, four_products
from torchtex._kernels.cpu.simd import splat, store, where_less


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
        count = _copy_block(features[image], first, origin, block)
        for pixel in range(0, count, LANES):
            least, winner = splat(np.inf, LANES), splat(0, LANES)
            for k in range(0, len(norms), 4):
                a, b, c, d = four_products(block, pixel, BLOCK, weights, norms, k, depth)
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
def _copy_block(features: np.ndarray, first: int, origin: np.ndarray, block: np.ndarray) -> int:
    """Fill `block` with the vectors from `first` on, measured from `origin`. Returns how many there were."""
    count = min(BLOCK, features.shape[1] - first)
    for d in range(len(origin)):
        values, offset = features[d, first:], origin[d]
        for pixel in range(count):
            block[d, pixel] = values[pixel] - offset
    return count
