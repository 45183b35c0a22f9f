"""Numba kernels for direct and separable filters: each pads a tile in cache, then runs every kernel on it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.cpu.products import LANES, store_four
from torchtex._kernels.cpu.simd import load, splat, store, where_less
from torchtex._kernels.cpu.tiles import (
    WIDE,
    aligned,
    copy_padded,
    locate,
    mean_across,
    share_of,
    store_part,
    weighted,
)

_ROWS, _COLUMNS = 64, 512
_CACHED = 6000  # floats


def filter_direct(images: Tensor, kernels: Tensor, result: Tensor) -> Any:
    return _over_tiles(_direct, kernels.shape[1] * kernels.shape[2], images, kernels, result)


def filter_separable(images: Tensor, columns: Tensor, rows: Tensor, result: Tensor) -> Any:
    return _over_tiles(_separable, columns.shape[1] + rows.shape[1], images, columns, rows, result)


def filter_energy(images: Tensor, columns: Tensor, rows: Tensor, window: int, result: Tensor) -> Any:
    window = min(window, 2 * max(images.shape[1:]))
    taps = columns.shape[1] + rows.shape[1] + 16
    return _over_tiles(_energy, taps, images, columns, rows, result, options=(window,))


def _over_tiles(kernel: Any, taps: int, *tensors: Tensor, options: tuple[int, ...] = ()) -> Any:
    result = tensors[-1]
    if result.dtype != torch.float32:
        return NotImplemented
    count, _, height, width = result.shape
    tiles = count * -(-height // _ROWS) * -(-width // _COLUMNS)
    cost = result.numel() // tiles * (taps + 8) // 4
    return run_parallel(kernel, tiles, *options, *(tensor.numpy() for tensor in tensors), item_cost=cost)


@inline_jit
def _both_passes(
    tile: np.ndarray, y: int, columns: int, down: np.ndarray, across: np.ndarray, k: int, line: np.ndarray
) -> None:
    """Filter one row of a padded tile into `line`."""
    stride, zero = tile.shape[1], splat(0, WIDE)
    for x in range(0, columns + across.shape[1] - 1, WIDE):
        store(line, x, weighted(zero, tile, y * stride + x, stride, down, k))
    for x in range(0, columns, WIDE):
        store(line, x, weighted(zero, line, x, np.intp(1), across, k))


@jit
def _direct(images: np.ndarray, kernels: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    _, count, height, width = result.shape
    _, tall, wide = kernels.shape
    tile = aligned(_ROWS + tall, min(width, _COLUMNS) + wide + WIDE)
    line, taps = aligned(np.intp(1), tile.shape[1]), kernels.reshape(-1, wide)
    for number in range(start, stop):
        n, top, left, rows, columns = locate(number, height, width, np.intp(_ROWS), np.intp(_COLUMNS))
        copy_padded(images[n], top - tall // 2, left - wide // 2, rows + tall - 1, columns + wide - 1, tile)
        # Four kernels share each load, where there are as many and the row is long enough to end on.
        shared = count // 4 * 4 if columns >= LANES else 0
        for k in range(0, shared, 4):
            for y in range(rows):
                for step in range(0, columns, LANES):
                    x = min(step, columns - LANES)
                    a, b, c, d = _four_filters(tile, y * tile.shape[1] + x, kernels, k)
                    store_four(
                        result,
                        ((n * count + k) * height + top + y) * width + left + x,
                        height * width,
                        a,
                        b,
                        c,
                        d,
                    )
        for k in range(shared, count):
            for y in range(rows):
                at = ((n * count + k) * height + top + y) * width + left
                for x in range(0, columns, WIDE):
                    total = splat(0, WIDE)
                    for i in range(tall):
                        total = weighted(
                            total, tile, (y + i) * tile.shape[1] + x, np.intp(1), taps, k * tall + i
                        )
                    store_part(result, at + x, total, columns - x, line)


@inline_jit
def _four_filters(tile: np.ndarray, at: int, kernels: np.ndarray, first: int) -> tuple[Any, Any, Any, Any]:
    a = b = c = d = splat(0, LANES)
    for i in range(kernels.shape[1]):
        for j in range(kernels.shape[2]):
            x = load(tile, at + i * tile.shape[1] + j, LANES)
            a += x * splat(kernels[np.uintp(first), i, j], LANES)
            b += x * splat(kernels[np.uintp(first + 1), i, j], LANES)
            c += x * splat(kernels[np.uintp(first + 2), i, j], LANES)
            d += x * splat(kernels[np.uintp(first + 3), i, j], LANES)
    return a, b, c, d


@jit
def _separable(
    images: np.ndarray, down: np.ndarray, across: np.ndarray, result: np.ndarray, start: int, stop: int
) -> None:
    _, count, height, width = result.shape
    tall, wide = down.shape[1], across.shape[1]
    tile = aligned(_ROWS + tall, min(width, _COLUMNS) + wide + WIDE)
    stride, zero = tile.shape[1], splat(0, WIDE)
    # Long filters go down a whole strip at a time, while its rows are in the first-level cache.
    together = _ROWS if tall * stride > _CACHED else 1
    lines = aligned(together, stride)
    for number in range(start, stop):
        n, top, left, rows, columns = locate(number, height, width, np.intp(_ROWS), np.intp(_COLUMNS))
        copy_padded(images[n], top - tall // 2, left - wide // 2, rows + tall - 1, columns + wide - 1, tile)
        for k in range(count):
            for first in range(0, rows, together):
                for x in range(0, columns + wide - 1, WIDE):
                    for y in range(min(together, rows - first)):
                        store(
                            lines,
                            y * stride + x,
                            weighted(zero, tile, (first + y) * stride + x, stride, down, k),
                        )
                for y in range(min(together, rows - first)):
                    at = ((n * count + k) * height + top + first + y) * width + left
                    for x in range(0, columns, WIDE):
                        total = weighted(zero, lines, y * stride + x, np.intp(1), across, k)
                        store_part(result, at + x, total, columns - x, lines)


@jit
def _sum_down(values: np.ndarray, rows: int, columns: int, window: int) -> None:
    """Replace each row by the sum of `window` rows from it. Unlike a sliding sum, this subtracts nothing."""
    stride = values.shape[1]
    for block in range(0, rows, window):
        for x in range(0, columns, WIDE):
            total = splat(0, WIDE)
            for y in range(block + window - 1, block - 1, -1):
                total += load(values, y * stride + x, WIDE)
                store(values, y * stride + x, total)
            total = splat(0, WIDE)
            for y in range(block + 1, min(block + window, rows)):
                total += load(values, (y + window - 1) * stride + x, WIDE)
                store(values, y * stride + x, load(values, y * stride + x, WIDE) + total)


@jit
def _energy(
    window: int,
    images: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, count, height, width = result.shape
    tall, wide, half, zero = down.shape[1], across.shape[1], window // 2, splat(0, WIDE)
    tile = aligned(_ROWS + window + tall, min(width, _COLUMNS) + window + wide + 2 * WIDE)
    stride = tile.shape[1]
    sums, line, shares = (
        aligned(_ROWS + window, stride),
        aligned(np.intp(1), stride),
        aligned(np.intp(1), stride),
    )
    for number in range(start, stop):
        n, top, left, rows, columns = locate(number, height, width, np.intp(_ROWS), np.intp(_COLUMNS))
        # The part of the image that this tile's windows cover.
        y0, y1 = max(top - half, 0), min(top - half + rows + window - 1, height)
        x0, x1 = max(left - half, 0), min(left - half + columns + window - 1, width)
        copy_padded(images[n], y0 - tall // 2, x0 - wide // 2, y1 - y0 + tall - 1, x1 - x0 + wide - 1, tile)
        for x in range(columns):
            shares[0, x] = share_of(left + x, width, window)
        for k in range(count):
            for y in range(top - half, top - half + rows + window - 1):
                at = (y - top + half) * stride
                inside = y0 <= y < y1
                for x in range(0, x0 - left + half if inside else columns + window, WIDE):
                    store(sums, at + x, zero)
                if inside:
                    _both_passes(tile, y - y0, x1 - x0, down, across, k, line)
                    for x in range(0, x1 - x0, WIDE):
                        value = load(line, x, WIDE)
                        store(sums, at + x0 - left + half + x, where_less(value, zero, zero - value, value))
                    for x in range(x1 - left + half, columns + window, WIDE):
                        store(sums, at + x, zero)
            _sum_down(sums, rows, columns + window - 1, window)
            for y in range(rows):
                share = splat(share_of(top + y, height, window), WIDE)
                at = ((n * count + k) * height + top + y) * width + left
                mean_across(sums, y * stride, columns, window, share, shares, line, result, at)
