"""Numba kernels for the pairs within regions.

One matrix serves region after region, and a small region reads and clears only the cells that it touched.
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel, strict_jit
from torchtex._kernels.glcm import COUNTED_LEVELS
from torchtex._kernels.region_pairs.segments import find_segments, locate, scratch

_COUNTS = np.arange(1 << 13)
_N_LOG_N = _COUNTS * np.log(_COUNTS.clip(1))
_LN2 = math.log(2)
_QUEUE = 1024  # pairs whose cells are found at once, in vectors, before they are counted
_LANES = 64  # a segment is rounded up to whole vectors, which takes less time than finishing it one by one
_WIDE_LANES = 16  # the same, for float64
_CELLS_A_PAIR = 8  # that can be searched in the time that it takes to list one pair's


def region_pair_totals(
    grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int], result: Tensor
) -> Any:
    if levels > COUNTED_LEVELS:
        return NotImplemented
    return _over_regions(_total_regions, grey, runs, bounds, offsets, result, levels, _N_LOG_N)


def region_pair_moments(
    values: Tensor, runs: Tensor, bounds: Tensor, offsets: list[int], result: Tensor
) -> None:
    _over_regions(_sum_moments, values, runs, bounds, offsets, result)


def _over_regions(
    kernel: Any, values: Tensor, runs: Tensor, bounds: Tensor, offsets: list[int], result: Tensor, *more: Any
) -> None:
    """An item is one direction in one region of one volume."""
    steps, items = np.array(offsets).reshape(-1, 3), result.shape[:3].numel()
    arguments = values.numpy(), runs.numpy(), bounds.numpy(), steps, *more, result.numpy()
    run_parallel(kernel, items, *arguments, item_cost=2 * values.numel() * len(steps) // items)


@inline_jit
def _n_log_n(n: int, table: np.ndarray) -> float:
    return table[np.uintp(n)] if n < len(table) else n * math.log(n)


@inline_jit
def _count_few(voxels: Any, segments: Any, offset: int, side: int, matrix: Any, cells: Any) -> int:
    """Count the pairs, list the cells that they fall in, and return how many those are."""
    listed = 0
    for segment in range(len(segments)):
        for at in range(segments[segment, 0], segments[segment, 1]):
            i, j = voxels[np.uintp(at)], voxels[np.uintp(at + offset)]
            cell = np.uintp((i + 1) * side + j + 1)
            cells[listed, 0], cells[listed, 1] = min(i, j), max(i, j)
            listed += matrix[cell] == 0
            matrix[cell] += 1
    return listed


@inline_jit
def _count_many(voxels: Any, segments: Any, offset: int, side: int, matrices: Any, queue: Any) -> None:
    """Count the pairs into the first of two matrices, and leave the second empty."""
    queued, last, corner = 0, len(voxels) - max(offset, 0), np.int32(side + 1)
    for segment in range(len(segments)):
        at, stop = segments[segment, 0], segments[segment, 1]
        while at < stop:
            count = min(stop - at, _QUEUE)
            for k in range(min((count + _LANES - 1) & -_LANES, last - at)):
                i, j = voxels[np.uintp(at + k)], voxels[np.uintp(at + k + offset)]
                queue[np.uintp(queued + k)] = np.int32(i * np.int32(side)) + j + corner
            at, queued = at + count, queued + count
            if queued >= _QUEUE:
                _drain(queue, queued, matrices)
                queued = 0
    _drain(queue, queued, matrices)
    first, second = matrices
    for cell in range(len(first)):
        first[cell] += second[cell]
        second[cell] = 0


@inline_jit
def _drain(queue: np.ndarray, queued: int, matrices: Any) -> None:
    """Neighbours often share a cell. In one matrix, each would wait for the count before it."""
    first, second = matrices
    for k in range(queued // 2):
        first[queue[2 * k]] += 1
        second[queue[2 * k + 1]] += 1
    if queued % 2:
        first[queue[queued - 1]] += 1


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
    steps: np.ndarray,
    levels: int,
    table: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, regions, directions, _ = result.shape
    side = levels + 1  # the first row and column are for missing pixels
    matrix, spare = np.zeros(side * side, np.int64), np.zeros(side * side, np.int64)
    cells, queue = np.empty((side * side + 1, 2), np.int16), np.empty(2 * _QUEUE + _LANES, np.uint32)
    histograms = np.zeros(levels, np.int64), np.zeros(2 * levels, np.int64), np.zeros(levels, np.int64)
    (spans, segments), size, volumes = scratch(bounds), 0, grey.reshape(len(grey), -1)
    for item in range(start, stop):
        n, region, direction = item // (regions * directions), item // directions % regions, item % directions
        own = runs[bounds[region] : bounds[region + 1]]
        if item == start or direction == 0:
            size = locate(own, grey.shape[1:], spans)
        found, offset = find_segments(spans[: len(own)], grey.shape[1:], steps[direction], segments)
        if _CELLS_A_PAIR * size < len(matrix):
            listed = _count_few(volumes[n], segments[:found], offset, side, matrix, cells)
        else:  # searching the matrix takes less time than keeping the list
            _count_many(volumes[n], segments[:found], offset, side, (matrix, spare), queue)
            listed = _list_cells(matrix, side, cells)
        _total(matrix, side, cells[:listed], histograms, table, result[n, region, direction])


@jit
def _sum_moments(
    values: np.ndarray,
    runs: np.ndarray,
    bounds: np.ndarray,
    steps: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, regions, directions, _ = result.shape
    (spans, segments), volumes = scratch(bounds), values.reshape(len(values), -1)
    for item in range(start, stop):
        n, region, direction = item // (regions * directions), item // directions % regions, item % directions
        own, voxels = runs[bounds[region] : bounds[region + 1]], volumes[n]
        if item == start or direction == 0:
            locate(own, values.shape[1:], spans)
        found, offset = find_segments(spans[: len(own)], values.shape[1:], steps[direction], segments)
        last = len(voxels) - max(offset, 0)
        pairs = gaps2 = sums = sums2 = 0.0
        for segment in range(found):
            at, count = segments[segment, 0], segments[segment, 1] - segments[segment, 0]
            for k in range(min((count + _WIDE_LANES - 1) & -_WIDE_LANES, last - at)):
                first, second = (
                    np.float64(voxels[np.uintp(at + k)]),
                    np.float64(voxels[np.uintp(at + k + offset)]),
                )
                both, gap = first + second, first - second
                counted = (k < count) & (both == both)
                both, gap = both if counted else 0.0, gap if counted else 0.0  # type: ignore[assignment]
                pairs += 1.0 if counted else 0.0
                gaps2 += gap * gap
                sums += both
                sums2 += both * both
        result[n, region, direction] = pairs, gaps2, sums, sums2
