"""A Numba kernel for co-occurrence within regions.

A region's pairs are where its runs meet its runs shifted by a step, so no label is looked up. One matrix
serves region after region, and only the cells that a region touched are read and cleared.
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, run_parallel, strict_jit
from torchtex._kernels.glcm import COUNTED_LEVELS

_COUNTS = np.arange(1 << 13)
_N_LOG_N = _COUNTS * np.log(_COUNTS.clip(1))
_LN2 = math.log(2)


def region_pair_totals(
    grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int], result: Tensor
) -> Any:
    if levels > COUNTED_LEVELS:
        return NotImplemented
    steps, items = np.array(offsets).reshape(-1, 3), result.shape[:3].numel()
    arguments = grey.numpy(), runs.numpy(), bounds.numpy(), levels, steps, _N_LOG_N, result.numpy()
    return run_parallel(_total_regions, items, *arguments, item_cost=4 * grey.numel() * len(steps) // items)


@inline_jit
def _n_log_n(n: int, table: np.ndarray) -> float:
    return table[np.uintp(n)] if n < len(table) else n * math.log(n)


@inline_jit
def _count(
    voxels: np.ndarray, spans: np.ndarray, shape: Any, step: Any, shift: int, matrix: Any, touched: Any
) -> int:
    """Count a region's pairs, list the cells that they fall in, and return how many those are.

    `spans` has each run's start, stop, slice, row and the start of its line.
    """
    depth, height, width = shape
    deeper, down, across = step
    offset = (deeper * height + down) * width + across
    corner = (1 << shift) + 1  # the first row and column are for missing pixels
    cells, partner, one = np.uintp(0), 0, np.uintp(1)
    for run in range(len(spans)):
        if not (0 <= spans[run, 2] + deeper < depth and 0 <= spans[run, 3] + down < height):
            continue
        start = max(spans[run, 0], spans[run, 4] - across) + offset
        stop = min(spans[run, 1], spans[run, 4] + width - across) + offset
        while partner < len(spans) and spans[partner, 1] <= start:
            partner += 1
        other = partner
        while other < len(spans) and spans[other, 0] < stop:
            for at in range(max(start, spans[other, 0]), min(stop, spans[other, 1])):
                cell = np.uintp((voxels[np.uintp(at - offset)] << shift) + voxels[np.uintp(at)] + corner)
                before = matrix[cell]
                matrix[cell] = before + 1
                touched[cells] = cell
                cells += one if before == 0 else np.uintp(0)
            other += 1
    return np.intp(cells)


@inline_jit
def _total(matrix: Any, touched: Any, cells: int, shift: int, histograms: Any, table: Any, out: Any) -> None:
    """Write the totals of the matrix to `out`, and leave the matrix and the histograms empty."""
    by_level, by_sum, by_gap = histograms
    pairs = level_sum = 0
    lowest, highest, squares, cell_logs = len(by_level), 0, 0.0, 0.0
    for cell in touched[:cells]:
        i, j = cell >> shift, cell & ((1 << shift) - 1)
        mirror = np.uintp((j << shift) + i)
        n = matrix[np.uintp(cell)]
        matrix[np.uintp(cell)] = 0
        n += matrix[mirror]
        matrix[mirror] = 0
        low, high = min(i, j) - 1, max(i, j) - 1
        if low >= 0:
            pairs += n
            level_sum += n * (low + high)
            lowest, highest = min(lowest, low), max(highest, high)
            squares += (1.0 if low == high else 0.5) * n * n
            cell_logs += _n_log_n(n, table)
            by_level[np.uintp(low)] += n
            by_level[np.uintp(high)] += n
            by_sum[np.uintp(low + high)] += n
            by_gap[np.uintp(high - low)] += n

    origin, unequal = np.rint(level_sum / max(pairs, 1)), pairs - by_gap[0]
    gaps = gaps2 = closeness = sums = sums2 = sums3 = sums4 = level_logs = sum_logs = gap_logs = 0.0
    for gap in range(highest - lowest + 1):
        n = by_gap[gap]
        gaps += n * gap
        gaps2 += n * gap * gap
        closeness += n / (1 + gap * gap)
        gap_logs += _n_log_n(n, table)
        level_logs += _n_log_n(by_level[lowest + gap], table)
        by_gap[gap] = by_level[lowest + gap] = 0
    for both in range(2 * lowest, 2 * highest + 1):
        n, s = by_sum[both], both - origin
        sums += n * s
        sums2 += n * s * s
        sums3 += n * s * s * s
        sums4 += n * s * s * s * s
        sum_logs += _n_log_n(n, table)
        by_sum[both] = 0

    whole = _n_log_n(pairs, table)
    out[0], out[1], out[2], out[3], out[4] = pairs, gaps, gaps2, closeness, origin
    out[5], out[6], out[7], out[8], out[9] = sums, sums2, sums3, sums4, squares / max(pairs, 1)
    out[10] = whole - cell_logs + _LN2 * unequal  # unequal levels fill two cells
    out[11] = (_n_log_n(2 * pairs, table) - level_logs) / 2
    out[12], out[13] = whole - sum_logs, whole - gap_logs


@strict_jit
def _total_regions(
    grey: np.ndarray,
    runs: np.ndarray,
    bounds: np.ndarray,
    levels: int,
    steps: np.ndarray,
    table: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, depth, height, width = grey.shape
    _, regions, directions, _ = result.shape
    shift = int(math.log2(levels)) + 1
    matrix, touched = np.zeros((levels + 1) << shift, np.int64), np.empty((levels + 1) ** 2 + 1, np.int32)
    histograms = np.zeros(levels, np.int64), np.zeros(2 * levels, np.int64), np.zeros(levels, np.int64)
    spans = np.empty((np.diff(bounds).max(), 5), np.int64)
    for item in range(start, stop):
        n, region, direction = item // (regions * directions), item // directions % regions, item % directions
        own = spans[: bounds[region + 1] - bounds[region]]
        if item == start or direction == 0:
            for run in range(len(own)):
                first, last = runs[bounds[region] + run, 0], runs[bounds[region] + run, 1]
                line = first // width
                own[run, 0], own[run, 1], own[run, 4] = first, last, line * width
                own[run, 2], own[run, 3] = divmod(line, height)
        step = steps[direction, 0], steps[direction, 1], steps[direction, 2]
        cells = _count(grey[n].reshape(-1), own, (depth, height, width), step, shift, matrix, touched)
        _total(matrix, touched, cells, shift, histograms, table, result[n, region, direction])
