"""A Numba kernel for co-occurrence within regions.

A region's pairs are where its runs meet its runs shifted by a step, so no label is looked up. One matrix
serves region after region, and a small region reads and clears only the cells that it touched.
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
    voxels: np.ndarray, spans: np.ndarray, shape: Any, step: Any, side: int, matrix: Any, cells: Any
) -> int:
    """Count a region's pairs. Unless `cells` is None, list the cells that they fall in, and return how many.

    `spans` has each run's start, stop, slice, row and the start of its line.
    """
    depth, height, width = shape
    deeper, down, across = step
    offset = (deeper * height + down) * width + across
    listed = partner = 0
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
                i, j = voxels[np.uintp(at - offset)], voxels[np.uintp(at)]
                cell = np.uintp((i + 1) * side + j + 1)
                if cells is not None:
                    cells[listed, 0], cells[listed, 1] = min(i, j), max(i, j)
                    listed += matrix[cell] == 0
                matrix[cell] += 1
            other += 1
    return listed


@inline_jit
def _list_cells(matrix: np.ndarray, side: int, cells: np.ndarray) -> int:
    """List the cells that hold pairs, on one side of the diagonal, and return how many."""
    listed = 0
    for low in range(1, side):
        for high in range(low, side):
            cells[np.uintp(listed), 0], cells[np.uintp(listed), 1] = low - 1, high - 1
            listed += (matrix[np.uintp(low * side + high)] | matrix[np.uintp(high * side + low)]) != 0
    return listed


@inline_jit
def _total(matrix: Any, side: int, cells: Any, histograms: Any, table: Any, out: Any) -> None:
    """Write the totals of the matrix to `out`, and leave these cells and the histograms empty."""
    by_level, by_sum, by_gap = histograms
    pairs = level_sum = 0
    lowest, highest, squares, cell_logs = side, 0, 0.0, 0.0
    for index in range(len(cells)):
        low, high = cells[index, 0], cells[index, 1]
        cell, mirror = np.uintp((low + 1) * side + high + 1), np.uintp((high + 1) * side + low + 1)
        n = matrix[cell]
        matrix[cell] = 0
        n += matrix[mirror]
        matrix[mirror] = 0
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
    shape, side = (depth, height, width), levels + 1  # the first row and column are for missing pixels
    matrix, cells = np.zeros(side * side, np.int64), np.empty((side * side + 1, 2), np.int16)
    histograms = np.zeros(levels, np.int64), np.zeros(2 * levels, np.int64), np.zeros(levels, np.int64)
    spans, size = np.empty((np.diff(bounds).max(), 5), np.int64), 0
    for item in range(start, stop):
        n, region, direction = item // (regions * directions), item // directions % regions, item % directions
        voxels, own = grey[n].reshape(-1), spans[: bounds[region + 1] - bounds[region]]
        if item == start or direction == 0:
            size = 0
            for run in range(len(own)):
                first, last = runs[bounds[region] + run, 0], runs[bounds[region] + run, 1]
                line = first // width
                own[run, 0], own[run, 1], own[run, 4] = first, last, line * width
                own[run, 2], own[run, 3] = divmod(line, height)
                size += last - first
        step = steps[direction, 0], steps[direction, 1], steps[direction, 2]
        if 2 * size < len(matrix):
            listed = _count(voxels, own, shape, step, side, matrix, cells)
        else:  # searching the matrix takes less than keeping the list
            _count(voxels, own, shape, step, side, matrix, None)
            listed = _list_cells(matrix, side, cells)
        _total(matrix, side, cells[:listed], histograms, table, result[n, region, direction])
