"""Halving in Numba: each row is blended from four, then thinned while it is in cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import run_parallel, strict_jit


def halve_maps(maps: Tensor, halves: Tensor) -> Any:
    height, width = maps.shape[2:]
    if maps.dtype != torch.float32 or height % 2 or width % 2 or min(height, width) < 4:
        return NotImplemented
    results = halves.numpy().reshape(-1, width // 2)
    run_parallel(_halve, len(results), maps.numpy().reshape(-1, width), height, results, item_cost=4 * width)


@strict_jit  # so that a pixel rounds alike wherever it lies in its row
def _halve(rows: np.ndarray, height: int, halves: np.ndarray, start: int, stop: int) -> None:
    width = rows.shape[1]
    line, three = np.empty(width + 2, np.float32), np.float32(3)
    line[0] = line[width + 1] = 0
    for row in range(start, stop):
        above, below = 2 * row % height > 0, (2 * row + 2) % height > 0
        a, b, c, d = rows[2 * row - above], rows[2 * row], rows[2 * row + 1], rows[2 * row + 1 + below]
        share = np.float32(1 / (8 * (6 + above + below)))
        first, middle, last = share * above, share * three, share * below
        for x in range(width):
            line[x + 1] = (first * a[x] + last * d[x]) + middle * (b[x] + c[x])
        half = halves[row]
        for x in range(len(half)):
            half[x] = (line[2 * x] + line[2 * x + 3]) + three * (line[2 * x + 1] + line[2 * x + 2])
        half[0] *= np.float32(8 / 7)
        half[-1] *= np.float32(8 / 7)
