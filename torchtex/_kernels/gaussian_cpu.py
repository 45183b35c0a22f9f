"""Gaussian log-densities in Numba: 16 pixels against 4 rows of a triangle at a time, in registers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.nearest_cpu import BLOCK, LANES, copy_block, four_products
from torchtex._kernels.simd import load, splat, store, where_less


def gaussian_score(
    features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor, scores: Tensor
) -> Any:
    if features.dtype != torch.float32:
        return NotImplemented
    groups, members, depth = means.shape
    origin = means.numpy()[0, 0]
    rows = np.zeros((groups * members, -(-depth // 4) * 4, depth), np.float32)
    rows[:, :depth] = whitening.numpy().reshape(-1, depth, depth)
    shifts = np.einsum("krd,kd->kr", rows, origin - means.numpy().reshape(-1, depth), dtype=np.float64)
    pixels = scores[0, 0].numel()
    run_parallel(
        _score,
        len(scores) * -(-pixels // BLOCK),
        features.numpy().reshape(-1, depth, pixels),
        origin,
        rows.reshape(-1, depth),
        shifts.astype(np.float32).ravel(),
        offsets.numpy(),
        scores.numpy().reshape(-1, groups, pixels),
        item_cost=BLOCK * rows.size // 16,
    )


@jit
def _score(
    features: np.ndarray,
    origin: np.ndarray,
    rows: np.ndarray,
    shifts: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, depth, pixels = features.shape
    groups, members = offsets.shape
    blocks, height = -(-pixels // BLOCK), len(rows) // offsets.size
    block, best = np.zeros((depth, BLOCK), np.float32), np.empty(BLOCK, np.float32)
    for item in range(start, stop):
        image, first = item // blocks, item % blocks * BLOCK
        count = copy_block(features[image], first, origin, block)
        for group in range(groups):
            best[:] = -np.inf
            for member in range(members):
                top = (group * members + member) * height
                for pixel in range(0, count, LANES):
                    squares = splat(0, LANES)
                    for row in range(0, height, 4):
                        a, b, c, d = four_products(block, pixel, rows, shifts, top + row, min(row + 4, depth))
                        squares += (a * a + b * b) + (c * c + d * d)
                    score = splat(offsets[group, member], LANES) - squares * splat(0.5, LANES)
                    rival = load(best, pixel, LANES)
                    store(best, pixel, where_less(score, rival, rival, score))
            result = scores[image, group, first:]
            for pixel in range(count):
                result[pixel] = best[pixel]
