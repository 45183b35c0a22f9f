"""A Numba kernel for dense co-occurrence features.

Counts of pairs slide along each row, and every change of a count updates Σn² and Σn ln n from a table.
The other totals are linear in the pairs, and slide as sums of columns.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, run_parallel, strict_jit
from torchtex._kernels.glcm import (
    COUNTED_LEVELS,
    OF_HISTOGRAMS,
    OF_POWERS,
    ONE,
    USUAL,
    count_tables,
    kernels_take,
)
from torchtex._kernels.glcm.formulas import STATISTICS, statistics_in

_LN2 = math.log(2)
_COUNT = len(STATISTICS)
_statistics = inline_jit(statistics_in(math))


def glcm_statistics(
    grey: Tensor,
    window: int,
    levels: int,
    offsets: list[int],
    chosen: list[int],
    dtype: torch.dtype,
    result: Tensor,
) -> Any:
    if not kernels_take(levels, chosen, COUNTED_LEVELS):
        return NotImplemented
    count, height, width = grey.shape
    steps = np.array(offsets).reshape(-1, 2)
    bins = _bins(0 if OF_HISTOGRAMS.isdisjoint(chosen) else levels)
    wanted = np.array(chosen), not OF_POWERS.isdisjoint(chosen), bins
    arguments = grey.numpy(), window, steps, _tables(window, levels), *wanted, result.numpy()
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


@lru_cache(maxsize=4)
def _bins(levels: int) -> np.ndarray:
    """For each pair, the bins of its two levels, its sum and its gap, in one histogram of `4 * levels`."""
    high, low = np.tril_indices(levels)
    return np.stack([low, high, levels + low + high, 3 * levels + high - low], axis=1).astype(np.uint16)


@inline_jit
def _tally(image: np.ndarray, y: int, sign: int, step: Any, tables: Any, powers: bool, columns: Any) -> None:
    """Put the pairs whose top is row `y` in their columns' rings, and add them, times `sign`, to the sums."""
    _, closeness, _, no_pairs = tables
    rings, sums = columns
    height, width = image.shape
    down, across, window = step[0], step[1], rings.shape[1]
    slot = y % (window - abs(down))
    for x in range(width - abs(across)):
        column = np.uintp(window + x)
        rings[column, slot] = len(no_pairs) - 1
        if not 0 <= y < height - abs(down):
            continue
        first = np.int64(image[np.uintp(y + max(-down, 0)), np.uintp(x + max(-across, 0))])
        second = np.int64(image[np.uintp(y + max(down, 0)), np.uintp(x + max(across, 0))])
        low, high = min(first, second), max(first, second)
        if low >= 0:
            gap, both = high - low, high + low
            rings[column, slot] = high * (high + 1) // 2 + low
            sums[column, 0] += sign
            sums[column, 1] += sign * (gap != 0)
            sums[column, 2] += sign * closeness[np.uintp(gap)]
            sums[column, 3] += sign * gap
            sums[column, 4] += sign * gap**2
            sums[column, 5] += sign * both
            sums[column, 6] += sign * both**2
            if powers:
                sums[column, 7] += sign * both**3
                sums[column, 8] += sign * both**4


@inline_jit
def _slide_cells(tall: int, wide: int, tables: Any, rings: Any, counters: Any, logs: np.ndarray) -> None:
    """Σn² and Σn ln n over the cells, to the first two `logs` of each column that enters the window."""
    _, _, growth, no_pairs = tables
    window, one, two = rings.shape[1], np.uint32(1), np.uint32(2)
    counters[-1] = no_pairs[-1] + 2 * tall * wide  # the window starts and ends off the image
    squares = cell_logs = 0
    for column in range(window, len(rings) - window + wide):
        entering, leaving = np.uintp(column), np.uintp(column - wide)
        for i in range(tall):
            pair = rings[leaving, i]
            counter = counters[pair] - two
            counters[pair] = counter
            squares -= growth[counter]
            cell_logs -= growth[counter + one]
            pair = rings[entering, i]
            counter = counters[pair]
            counters[pair] = counter + two
            squares += growth[counter]
            cell_logs += growth[counter + one]
        logs[entering, 0], logs[entering, 1] = squares, cell_logs


@inline_jit
def _recount(histogram: np.ndarray, place: int, sign: int, n_log_n: np.ndarray) -> int:
    """Add `sign` to a bin, and return the change in Σn ln n."""
    before = histogram[place]
    histogram[place] = before + sign
    return n_log_n[np.uintp(before + sign)] - n_log_n[np.uintp(before)]


@inline_jit
def _slide_bins(tall: int, wide: int, n_log_n: Any, rings: Any, bins: Any, histogram: Any, logs: Any) -> None:
    """Σn ln n over the levels, the sums and the gaps, to the last three `logs`."""
    window = rings.shape[1]
    level_logs = sum_logs = gap_logs = 0
    for column in range(window, len(rings) - window + wide):
        for sign in -1, 1:
            for pair in rings[column if sign > 0 else column - wide, :tall]:
                if pair < len(bins):
                    level_logs += _recount(histogram, bins[pair, 0], sign, n_log_n)
                    level_logs += _recount(histogram, bins[pair, 1], sign, n_log_n)
                    sum_logs += _recount(histogram, bins[pair, 2], sign, n_log_n)
                    gap_logs += _recount(histogram, bins[pair, 3], sign, n_log_n)
        logs[column, 2], logs[column, 3], logs[column, 4] = level_logs, sum_logs, gap_logs


@inline_jit
def _add_statistics(wide: int, n_log_n: Any, sums: Any, logs: Any, further: bool, features: Any) -> None:
    """Add one direction's statistics of a row to `features`, and count it in their last place."""
    width = len(features)
    window = (len(sums) - width) // 2
    pairs = unequal = close = gaps = gaps2 = sums1 = sums2 = sums3 = sums4 = 0
    for column in range(window, window + width + wide):
        entering, leaving = np.uintp(column), np.uintp(column - wide)
        pairs += sums[entering, 0] - sums[leaving, 0]
        unequal += sums[entering, 1] - sums[leaving, 1]
        close += sums[entering, 2] - sums[leaving, 2]
        gaps += sums[entering, 3] - sums[leaving, 3]
        gaps2 += sums[entering, 4] - sums[leaving, 4]
        sums1 += sums[entering, 5] - sums[leaving, 5]
        sums2 += sums[entering, 6] - sums[leaving, 6]
        sums3 += sums[entering, 7] - sums[leaving, 7]
        sums4 += sums[entering, 8] - sums[leaving, 8]
        x = column - window - wide + 1 + window // 2
        if not (pairs and 0 <= x < width):
            continue
        whole, place = n_log_n[np.uintp(pairs)], features[np.uintp(x)]
        totals = (
            float(pairs),
            float(gaps),
            float(gaps2),
            close / ONE,
            0.0,
            float(sums1),
            float(sums2),
            float(sums3),
            float(sums4),
            0.5 * logs[entering, 0] * (1 / pairs),
            (whole - logs[entering, 1]) / ONE + _LN2 * unequal,  # unequal levels fill two cells
            (n_log_n[np.uintp(2 * pairs)] - logs[entering, 2]) / (2 * ONE),
            (whole - logs[entering, 3]) / ONE,
            (whole - logs[entering, 4]) / ONE,
        )
        if further:
            _add(place, _statistics(*totals))
        else:  # the compiler drops what is not used
            _add(place, _statistics(*totals)[:USUAL])
        place[_COUNT] += 1


@inline_jit
def _add(place: np.ndarray, values: Any) -> None:
    for index in range(len(values)):
        place[index] += values[index]


@strict_jit
def _describe_rows(
    grey: np.ndarray,
    window: int,
    steps: np.ndarray,
    tables: Any,
    chosen: np.ndarray,
    powers: bool,
    bins: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = grey.shape
    n_log_n, closeness, _, no_pairs = tables
    counters, histogram = no_pairs.copy(), np.zeros(4 * len(closeness), np.int32)
    features, further = np.zeros((width, _COUNT + 1)), chosen.max() >= USUAL
    # For each direction and column, the window's pairs and their sums. Empty columns flank the image.
    rings = np.full((len(steps), width + 2 * window, window), len(counters) - 1, np.uint32)
    sums = np.zeros((len(steps), width + 2 * window, 9), np.int64)
    logs = np.zeros((width + 2 * window, 5), np.int64)
    for row in range(start, stop):
        n, y = row // height, row % height
        top, fresh = y - window // 2, row == start or y == 0
        features[:] = 0
        if fresh:
            sums[:] = 0
        for direction in range(len(steps)):
            step, columns = steps[direction], (rings[direction], sums[direction])
            tall, wide = window - abs(step[0]), window - abs(step[1])
            if not fresh:
                _tally(grey[n], top - 1, np.intp(-1), step, tables, powers, columns)
            for line in range(top if fresh else top + tall - 1, top + tall):
                _tally(grey[n], line, np.intp(1), step, tables, powers, columns)
            _slide_cells(tall, wide, tables, rings[direction], counters, logs)
            if len(bins):
                _slide_bins(tall, wide, n_log_n, rings[direction], bins, histogram, logs)
            _add_statistics(wide, n_log_n, sums[direction], logs, further, features)
        for index, statistic in enumerate(chosen):
            for x in range(width):
                result[n, index, y, x] = features[x, statistic] / features[x, _COUNT]
