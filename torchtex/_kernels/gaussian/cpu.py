"""Gaussian log-densities in Numba: 16 pixels against 4 rows of a triangle at a time, in registers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.cpu.products import BLOCK, LANES, fetch, four_products
from torchtex._kernels.cpu.simd import splat, store, where_less


def gaussian_score(
    features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor, scores: Tensor
) -> Any:
    if features.dtype != torch.float32:
        return NotImplemented
    groups, members, depth = means.shape
    origin = means.numpy()[0, 0]
    rows = np.zeros((groups * members, -(-depth // 4) * 4, depth), np.float32)
    rows[:, -depth:] = whitening.numpy().reshape(-1, depth, depth)  # padded where the triangle is narrow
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
    vectors, best = np.empty(depth * LANES, np.float32), np.empty((groups, BLOCK), np.float32)
    for item in range(start, stop):
        image, first = item // blocks, item % blocks * BLOCK
        count = min(BLOCK, pixels - first)
        for pixel in range(0, count, LANES):
            fetch(features, image, first + pixel, origin, vectors)
            for group in range(groups):
                highest = splat(-np.inf, LANES)
                for member in range(members):
                    top, squares = (group * members + member) * height, splat(0, LANES)
                    for row in range(0, height, 4):
                        a, b, c, d = four_products(
                            vectors, 0, LANES, rows, shifts, top + row, row + 4 + depth - height
                        )
                        squares += (a * a + b * b) + (c * c + d * d)
                    score = splat(offsets[group, member], LANES) - squares * splat(0.5, LANES)
                    highest = where_less(score, highest, highest, score)
                store(best, group * BLOCK + pixel, highest)
        for group in range(groups):
            for pixel in range(count):
                scores[image, group, np.uintp(first + pixel)] = best[group, pixel]
