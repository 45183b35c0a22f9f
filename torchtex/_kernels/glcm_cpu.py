"""A Numba kernel for dense co-occurrence features.

Counts of pairs slide along each row, and every change of a count updates Σn² and Σn ln n from a table.
The other features are linear in the pairs, and slide as sums of columns.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import run_parallel, strict_jit
from torchtex._kernels.glcm import COUNTED_LEVELS, ONE, count_tables
from torchtex._kernels.huge_pages import on_huge_pages

_LN2 = math.log(2)


def glcm_statistics(
    grey: Tensor, window: int, levels: int, offsets: list[int], dtype: torch.dtype, result: Tensor
) -> Any:
    if levels > COUNTED_LEVELS:
        return NotImplemented
    count, height, width = grey.shape
    steps = np.array(offsets).reshape(-1, 2)
    arguments = grey.numpy(), window, steps, *_tables(window, levels), on_huge_pages(result).numpy()
    return run_parallel(_describe_rows, count * height, *arguments, item_cost=8 * width * window * len(steps))


@lru_cache(maxsize=4)
def _tables(window: int, levels: int) -> tuple[np.ndarray, ...]:
    """Two of the `count_tables`; what one more pair adds to Σn² and Σn ln n; and the counters of no pairs.

    A counter is its own index into the growth table, whose thirds are for unequal levels, equal levels
    (which fill one cell of the matrix rather than two), and the last counter, that of missing pairs.
    """
    n_log_n, logs, closeness = (table.numpy() for table in count_tables(window, levels, torch.device("cpu")))
    span = len(logs)
    unequal = np.stack([2 * np.arange(span) + 1, logs], axis=1)
    growth = np.concatenate([unequal, unequal * [2, 1], 0 * unequal]).ravel()
    counters = np.zeros(levels * (levels + 1) // 2 + 1, np.uint32)
    counters[np.arange(levels) * (np.arange(levels) + 3) // 2] = 2 * span
    counters[-1] = 4 * span
    return n_log_n, closeness, growth, counters


@strict_jit
def _tally(
    image: np.ndarray,
    y: int,
    down: int,
    across: int,
    sign: int,
    closeness: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
    missing: int,
) -> None:
    """Add the pairs whose top is row `y` to `sums`, times `sign`, and note their counters in `pairs`."""
    height, width = image.shape
    inside = 0 <= y < height - abs(down)
    for x in range(width - abs(across)):
        pairs[x] = missing
        if not inside:
            continue
        first = np.int64(image[y + max(-down, 0), x + max(-across, 0)])
        second = np.int64(image[y + max(down, 0), x + max(across, 0)])
        low, high = min(first, second), max(first, second)
        if low >= 0:
            pairs[x] = high * (high + 1) // 2 + low
            sums[x, 0] += sign
            sums[x, 1] += sign * (low != high)
            sums[x, 2] += sign * closeness[np.uintp(high - low)]
            sums[x, 3] += sign * (high - low) * (high - low)
            sums[x, 4] += sign * (low + high)
            sums[x, 5] += sign * (low * low + high * high)


@strict_jit
def _describe_rows(
    grey: np.ndarray,
    window: int,
    steps: np.ndarray,
    n_log_n: np.ndarray,
    closeness: np.ndarray,
    growth: np.ndarray,
    no_pairs: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = grey.shape
    missing, half, one, two = len(no_pairs) - 1, window // 2, np.uint32(1), np.uint32(2)
    counters = no_pairs.copy()
    # For each direction and column, the window's pairs in a ring. Empty columns lie either side of the image.
    pairs = np.full((len(steps), width + 2 * window, window), missing, np.uint32)
    sums = np.zeros((len(steps), width + 2 * window, 6), np.int64)
    features = np.zeros((width, 6))
    for row in range(start, stop):
        n, y = row // height, row % height
        features[:] = 0
        for direction in range(len(steps)):
            down, across = steps[direction, 0], steps[direction, 1]
            tall, wide = window - abs(down), window - abs(across)
            ring, columns = pairs[direction], sums[direction]
            top, fresh = y - half, row == start or y == 0
            if fresh:
                columns[:] = 0
            for change in range(0 if fresh else tall - 1, tall if fresh else tall + 1):
                # A fresh window takes all its rows. Otherwise one row leaves, and one takes its place.
                line, sign = (
                    (top + change, 1) if fresh else (top - 1, -1) if change < tall else (top + tall - 1, 1)
                )
                _tally(
                    grey[n],
                    line,
                    down,
                    across,
                    sign,
                    closeness,
                    columns[window:],
                    ring[window:, line % tall],
                    missing,
                )

            counters[missing] = no_pairs[missing] + 2 * tall * wide
            squares = logs = total = unequal = close = contrast = level_sum = level_squares = 0
            for column in range(window, window + width + wide):
                entering, leaving = np.uintp(column), np.uintp(column - wide)
                for i in range(tall):
                    pair = ring[leaving, i]
                    counter = counters[pair] - two
                    counters[pair] = counter
                    squares -= growth[counter]
                    logs -= growth[counter + one]
                    pair = ring[entering, i]
                    counter = counters[pair]
                    counters[pair] = counter + two
                    squares += growth[counter]
                    logs += growth[counter + one]
                total += columns[entering, 0] - columns[leaving, 0]
                unequal += columns[entering, 1] - columns[leaving, 1]
                close += columns[entering, 2] - columns[leaving, 2]
                contrast += columns[entering, 3] - columns[leaving, 3]
                level_sum += columns[entering, 4] - columns[leaving, 4]
                level_squares += columns[entering, 5] - columns[leaving, 5]
                x = column - window - wide + 1 + half
                if total and 0 <= x < width:
                    share = 1 / total
                    spread = 2.0 * total * level_squares - 1.0 * level_sum * level_sum
                    features[x, 0] += 0.5 * squares * share * share
                    features[x, 1] += ((n_log_n[total] - logs) / ONE + _LN2 * unequal) * share
                    features[x, 2] += close / ONE * share
                    features[x, 3] += contrast * share
                    features[x, 4] += 1 - 2.0 * total * contrast / spread if contrast else 1
                    features[x, 5] += 1
        for feature in range(5):
            for x in range(width):
                result[n, feature, y, x] = features[x, feature] / features[x, 5]
