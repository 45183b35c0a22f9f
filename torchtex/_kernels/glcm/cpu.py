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

_LN2 = math.log(2)


def glcm_statistics(
    grey: Tensor, window: int, levels: int, offsets: list[int], dtype: torch.dtype, result: Tensor
) -> Any:
    if levels > COUNTED_LEVELS:
        return NotImplemented
    count, height, width = grey.shape
    steps = np.array(offsets).reshape(-1, 2)
    arguments = grey.numpy(), window, steps, *_tables(window, levels), result.numpy()
    return run_parallel(_describe_rows, count * height, *arguments, item_cost=8 * width * window * len(steps))


@lru_cache(maxsize=4)
def _tables(window: int, levels: int) -> tuple[np.ndarray, ...]:
    """Two of the `count_tables`; what one more pair adds to Σn² and Σn ln n; and the counters of no pairs.

    A counter is its own index into the growth table, at two entries a count. The table's thirds are for
    unequal levels, for equal levels (one cell of the matrix rather than two), and for missing pairs.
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
def _tally(image: np.ndarray, y: int, sign: int, step: np.ndarray, tables: Any, columns: Any) -> None:
    """Put the pairs whose top is row `y` in their columns' rings, and add them, times `sign`, to the sums."""
    _, closeness, _, no_pairs = tables
    rings, sums = columns
    height, width = image.shape
    down, across, window = step[0], step[1], rings.shape[1]
    slot = y % (window - abs(down))
    for x in range(width - abs(across)):
        column = window + x
        rings[column, slot] = len(no_pairs) - 1
        if not 0 <= y < height - abs(down):
            continue
        first = np.int64(image[y + max(-down, 0), x + max(-across, 0)])
        second = np.int64(image[y + max(down, 0), x + max(across, 0)])
        low, high = min(first, second), max(first, second)
        if low >= 0:
            rings[column, slot] = high * (high + 1) // 2 + low
            sums[column, 0] += sign
            sums[column, 1] += sign * (low != high)
            sums[column, 2] += sign * closeness[np.uintp(high - low)]
            sums[column, 3] += sign * (high - low) * (high - low)
            sums[column, 4] += sign * (low + high)
            sums[column, 5] += sign * (low * low + high * high)


@strict_jit
def _slide(step: np.ndarray, tables: Any, columns: Any, counters: np.ndarray, features: np.ndarray) -> None:
    """Add one direction's five features of a row to `features`, and count it in a sixth."""
    n_log_n, _, growth, no_pairs = tables
    rings, sums = columns
    width, window, one, two = len(features), rings.shape[1], np.uint32(1), np.uint32(2)
    tall, wide = window - abs(step[0]), window - abs(step[1])
    counters[-1] = no_pairs[-1] + 2 * tall * wide  # the window starts and ends off the image
    squares = logs = total = unequal = close = contrast = level_sum = level_squares = 0
    for column in range(window, window + width + wide):
        entering, leaving = np.uintp(column), np.uintp(column - wide)
        for i in range(tall):
            pair = rings[leaving, i]
            counter = counters[pair] - two
            counters[pair] = counter
            squares -= growth[counter]
            logs -= growth[counter + one]
            pair = rings[entering, i]
            counter = counters[pair]
            counters[pair] = counter + two
            squares += growth[counter]
            logs += growth[counter + one]
        total += sums[entering, 0] - sums[leaving, 0]
        unequal += sums[entering, 1] - sums[leaving, 1]
        close += sums[entering, 2] - sums[leaving, 2]
        contrast += sums[entering, 3] - sums[leaving, 3]
        level_sum += sums[entering, 4] - sums[leaving, 4]
        level_squares += sums[entering, 5] - sums[leaving, 5]
        x = column - window - wide + 1 + window // 2
        if total and 0 <= x < width:
            share = 1 / total
            spread = 2.0 * total * level_squares - 1.0 * level_sum * level_sum
            features[x, 0] += 0.5 * squares * share * share
            features[x, 1] += ((n_log_n[total] - logs) / ONE + _LN2 * unequal) * share
            features[x, 2] += close / ONE * share
            features[x, 3] += contrast * share
            features[x, 4] += 1 - 2.0 * total * contrast / spread if contrast else 1
            features[x, 5] += 1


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
    tables = n_log_n, closeness, growth, no_pairs
    counters, features = no_pairs.copy(), np.zeros((width, 6))
    # For each direction and column, the window's pairs and their sums. Empty columns flank the image.
    rings = np.full((len(steps), width + 2 * window, window), len(counters) - 1, np.uint32)
    sums = np.zeros((len(steps), width + 2 * window, 6), np.int64)
    for row in range(start, stop):
        n, y = row // height, row % height
        top, fresh = y - window // 2, row == start or y == 0
        features[:] = 0
        if fresh:
            sums[:] = 0
        for direction in range(len(steps)):
            step, columns = steps[direction], (rings[direction], sums[direction])
            bottom = top + window - abs(step[0])
            if not fresh:
                _tally(grey[n], top - 1, np.intp(-1), step, tables, columns)
            for line in range(top if fresh else bottom - 1, bottom):
                _tally(grey[n], line, np.intp(1), step, tables, columns)
            _slide(step, tables, columns, counters, features)
        for feature in range(5):
            for x in range(width):
                result[n, feature, y, x] = features[x, feature] / features[x, 5]
