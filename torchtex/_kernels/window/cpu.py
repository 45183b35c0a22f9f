"""Window statistics in Numba. Sums slide, so time does not grow with the window's area."""

from typing import Any

import numpy as np
import torch
from numba import literally
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.cpu.simd import load, splat, store, totals
from torchtex._kernels.cpu.tiles import WIDE, aligned, mean_across, share_of

LANES, PAIR = 8, 16
RUN = 32  # pixels whose histograms exist at once
# Sliding sums restart at each tile, so their rounding depends on neither the threads nor the batch.
TILE_ROWS, TILE_COLUMNS = 64, 512
EMPTY_BIN = 1e-9  # keeps 0 / 0 out of χ², and products of two denominators far from underflow


def window_mean(values: Tensor, window: int, transposed: bool, means: Tensor) -> Any:
    if values.dtype != torch.float32:
        return NotImplemented
    height, width = values.shape[-2:]
    planes, results = (tensor.numpy().reshape(-1, height, width) for tensor in (values, means))
    window = min(window, 2 * max(height, width))
    rows = min(1 << window.bit_length() - 1, 32)
    bands = len(planes) * -(-height // rows)
    run_parallel(_mean, bands, planes, window, transposed, rows, results, item_cost=2 * rows * width)


def window_histogram(codes: Tensor, bins: int, window: int, histograms: Tensor) -> None:
    images, height, width = codes.shape
    rows = images * height
    run_parallel(_histogram, rows, codes.numpy(), window, histograms.numpy(), item_cost=4 * bins * width)


def window_score(codes: Tensor, models: Tensor, window: int, embedding: Tensor | None, scores: Tensor) -> Any:
    if models.dtype != torch.float32:
        return NotImplemented
    depth = -(-models.shape[2] // PAIR) * PAIR
    padded = np.zeros((*models.shape[:2], depth), np.float32)
    padded[..., : models.shape[2]] = models.numpy()
    table = np.zeros((0 if embedding is None else len(embedding), depth), np.float32)
    if embedding is None:
        padded[padded < EMPTY_BIN] = 0
    else:
        table[:, : models.shape[2]] = embedding.numpy()
    images, height, width = codes.shape
    run_parallel(
        _score,
        images * -(-height // TILE_ROWS) * -(-width // TILE_COLUMNS),
        codes.numpy(),
        padded,
        window,
        table,
        scores.numpy(),
        item_cost=min(height, TILE_ROWS) * min(width, TILE_COLUMNS) * padded.size // 2,
    )


@jit
def _shares(length: int, window: int) -> np.ndarray:
    """One over the pixels inside each position's window, along one axis."""
    shares = np.empty(length, np.float32)
    for i in range(length):
        shares[i] = share_of(i, length, window)
    return shares


@jit
def _mean(
    planes: np.ndarray, window: int, transposed: bool, rows: int, means: np.ndarray, start: int, stop: int
) -> None:
    """Nothing is subtracted, so a NaN spoils only its own windows.

    Down the image, a window is the end of a band's first `rows` rows, a middle that all share, and the start
    of the rest.
    """
    _, height, width = planes.shape
    before = (window - 1) // 2 if transposed else window // 2
    left, right = min(before, width), min(window - 1 - before, width)
    start_of_row = -(-left // PAIR) * PAIR  # on a cache line
    sums = aligned(rows + 2, start_of_row + width + right + 2 * WIDE)
    stride, scales, runs, shares = sums.shape[1], sums[rows], sums[rows + 1], _shares(width, window)
    for x in range(width):
        scales[x] = 1 if transposed else shares[x]
    bands, weights = -(-height // rows), _shares(height, window)
    for item in range(start, stop):
        plane, top = item // bands, item % bands * rows
        count = min(rows, height - top)
        image, above = planes[plane], top - before
        if width >= WIDE:
            for x in range(0, width, WIDE):
                _sum_down(
                    image,
                    above,
                    window,
                    rows,
                    count,
                    weights,
                    transposed,
                    sums,
                    start_of_row,
                    min(x, width - WIDE),
                    WIDE,
                )
        else:
            for x in range(width):
                _sum_down(image, above, window, rows, count, weights, transposed, sums, start_of_row, x, 1)
        for step in range(count):
            line = sums[step, start_of_row:]
            for x in range(width if transposed else 0):
                line[x] *= shares[x]
            scale = splat(1 if transposed else weights[top + step], WIDE)
            at, first = (plane * height + top + step) * width, step * stride + start_of_row - left
            mean_across(sums, first, width, left + 1 + right, scale, scales, runs, means, at)


@inline_jit
def _sum_down(
    plane: np.ndarray,
    first: int,
    window: int,
    rows: int,
    count: int,
    weights: np.ndarray,
    weighted: bool,
    sums: np.ndarray,
    margin: int,
    x: int,
    lanes: int,
) -> None:
    """For some columns from `x`, the sums of `count` windows. The running totals stay in registers."""
    literally(lanes)
    (height, width), stride = plane.shape, sums.shape[1]
    total = splat(0, lanes)
    for y in range(first + window - 1, first - 1, -1):
        if 0 <= y < height:
            total += load(plane, y * width + x, lanes) * splat(weights[y] if weighted else 1, lanes)
        if y - first < rows:
            store(sums, (y - first) * stride + margin + x, total)
    total = splat(0, lanes)
    for step in range(1, count):
        y, at = first + window - 1 + step, step * stride + margin + x
        if 0 <= y < height:
            total += load(plane, y * width + x, lanes) * splat(weights[y] if weighted else 1, lanes)
        store(sums, at, load(sums, at, lanes) + total)


@jit
def _histogram(codes: np.ndarray, window: int, histograms: np.ndarray, start: int, stop: int) -> None:
    _, bins, height, width = histograms.shape
    before, after = window // 2, (window - 1) // 2
    row_shares, column_shares = _shares(height, window), _shares(width, window)
    # Each row of counts has room on both sides for the windows that hang over the edge.
    left, right = min(after, width), min(before, width)
    span = np.zeros(-(-(left + 1 + right) // LANES) * LANES, np.float32)
    span[: left + 1 + right] = 1
    counts, leaving = np.zeros((bins, width + len(span)), np.float32), -span
    for item in range(start, stop):
        image, y = item // height, item % height
        if item == start or y == 0:
            counts[:] = 0
            for row in range(max(y - before, 0), min(y + after, height)):
                _spread(counts, codes[image, row], span)
        if y + after < height:
            _spread(counts, codes[image, y + after], span)
        for k in range(bins):
            inside, result, share = counts[k, left:], histograms[image, k, y], row_shares[y]
            for x in range(width):
                result[x] = inside[x] * (share * column_shares[x])
        if y - before >= 0:
            _spread(counts, codes[image, y - before], leaving)


@jit
def _spread(counts: np.ndarray, row: np.ndarray, span: np.ndarray) -> None:
    """Add `span` to the counts of each code, over all the windows along the row that hold it."""
    for x in range(len(row)):
        if 0 <= row[x] < len(counts):
            at = row[x] * counts.shape[1] + x
            for i in range(0, len(span), LANES):
                store(counts, at + i, load(counts, at + i, LANES) + load(span, i, LANES))


@jit
def _score(
    codes: np.ndarray,
    models: np.ndarray,
    window: int,
    table: np.ndarray,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = codes.shape
    classes, choices, depth = models.shape
    before, after = window // 2, (window - 1) // 2
    row_shares, column_shares = _shares(height, window), _shares(width, window)
    # χ² = (1 - 3 Σm) / 2 + 2 Σ m² / (h + m), which leaves one term a bin that depends on the window.
    squares, floors, offsets = np.empty_like(models), np.empty_like(models), np.full((classes, choices), 0.5)
    for c, m, d in np.ndindex(models.shape):
        squares[c, m, d], floors[c, m, d] = 2 * models[c, m, d] ** 2, max(models[c, m, d], EMPTY_BIN)
        offsets[c, m] -= 1.5 * models[c, m, d]
    across, down = -(-width // TILE_COLUMNS), -(-height // TILE_ROWS)
    columns = np.empty((min(TILE_COLUMNS + window, width) + 1, depth), np.float32)
    sums, means = np.empty(depth, np.float32), np.zeros((RUN, depth), np.float32)
    distances, least = np.zeros(RUN, np.float32), np.empty(RUN, np.float32)
    nothing = len(columns) - 1  # a column that stays zero, for those outside the image

    for item in range(start, stop):
        image, top, left = (
            item // (across * down),
            item // across % down * TILE_ROWS,
            item % across * TILE_COLUMNS,
        )
        right = min(left + TILE_COLUMNS, width)
        first, last = max(left - before, 0), min(right + after, width)
        columns[:] = 0
        for y in range(max(top - before, 0), min(top + after, height)):
            _add_codes(columns, codes[image, y, first:last], table, 1)
        for y in range(top, min(top + TILE_ROWS, height)):
            if y + after < height:
                _add_codes(columns, codes[image, y + after, first:last], table, 1)
            sums[:] = 0
            for x in range(min(left + after, width) - first):
                for d in range(0, depth, LANES):
                    store(sums, d, load(sums, d, LANES) + load(columns, x * depth + d, LANES))
            for run in range(left, right, RUN):
                count = min(RUN, right - run)
                for x in range(run, run + count):
                    entering = (x + after - first if x + after < width else nothing) * depth
                    leaving = (x - before - first if x - before >= 0 else nothing) * depth
                    share = splat(row_shares[y] * column_shares[np.uintp(x)], PAIR)
                    for d in range(0, depth, PAIR):
                        inside = load(sums, d, PAIR) + load(columns, entering + d, PAIR)
                        store(means, (x - run) * depth + d, inside * share)
                        store(sums, d, inside - load(columns, leaving + d, PAIR))
                for c in range(classes):
                    least[:] = np.inf
                    for m in range(choices):
                        at, offset = (c * choices + m) * depth, np.float32(0 if len(table) else offsets[c, m])
                        if len(table):
                            _squared_distances(means, count, models, at, distances)
                        else:
                            _ratios(means, count, squares, floors, at, distances)
                        for i in range(RUN):
                            least[i] = min(least[i], max(distances[i] + offset, np.float32(0)))
                    for i in range(count):
                        scores[image, c, y, np.uintp(run + i)] = np.sqrt(least[i]) if len(table) else least[i]
            if y - before >= 0:
                _add_codes(columns, codes[image, y - before, first:last], table, -1)


@jit
def _add_codes(columns: np.ndarray, row: np.ndarray, table: np.ndarray, sign: int) -> None:
    depth, scale = columns.shape[1], splat(sign, LANES)
    for x in range(len(row)):
        if not 0 <= row[x] < (len(table) or depth):
            continue
        if len(table):
            for d in range(0, depth, LANES):
                change = scale * load(table, row[x] * depth + d, LANES)
                store(columns, x * depth + d, load(columns, x * depth + d, LANES) + change)
        else:
            columns[x, row[x]] += np.float32(sign)


@jit
def _ratios(
    histograms: np.ndarray, count: int, squares: np.ndarray, floors: np.ndarray, at: int, results: np.ndarray
) -> None:
    """Σ squares / (histogram + floors), for four histograms at a time."""
    depth = histograms.shape[1]
    for i in range(0, count, 4):
        a = b = c = e = splat(0, LANES)
        for d in range(0, depth, PAIR):
            above = load(squares, at + d, LANES), load(squares, at + d + LANES, LANES)
            below = load(floors, at + d, LANES), load(floors, at + d + LANES, LANES)
            a += _two_ratios(histograms, i * depth + d, above, below)
            b += _two_ratios(histograms, (i + 1) * depth + d, above, below)
            c += _two_ratios(histograms, (i + 2) * depth + d, above, below)
            e += _two_ratios(histograms, (i + 3) * depth + d, above, below)
        store(results, i, totals(a, b, c, e))


@jit
def _two_ratios(histograms: np.ndarray, at: int, above: Any, below: Any) -> Any:
    """Division is the slow step, so two fractions share one."""
    first, second = load(histograms, at, LANES) + below[0], load(histograms, at + LANES, LANES) + below[1]
    return (above[0] * second + above[1] * first) / (first * second)


@jit
def _squared_distances(
    means: np.ndarray, count: int, models: np.ndarray, at: int, results: np.ndarray
) -> None:
    depth = means.shape[1]
    for i in range(0, count, 4):
        a = b = c = e = splat(0, LANES)
        for d in range(0, depth, LANES):
            model = load(models, at + d, LANES)
            a += _square(load(means, i * depth + d, LANES) - model)
            b += _square(load(means, (i + 1) * depth + d, LANES) - model)
            c += _square(load(means, (i + 2) * depth + d, LANES) - model)
            e += _square(load(means, (i + 3) * depth + d, LANES) - model)
        store(results, i, totals(a, b, c, e))


@jit
def _square(vector: Any) -> Any:
    return vector * vector
