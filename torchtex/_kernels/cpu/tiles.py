"""Tiles and rows of images, for Numba kernels."""

from typing import Any

import numpy as np

from torchtex._kernels.cpu import inline_jit, jit
from torchtex._kernels.cpu.simd import load, splat, store

WIDE = 64  # eight AVX2 registers, enough to hide the latency of a multiply-add


@jit
def mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    period = max(2 * length - 2, 1)
    return min(index % period, -index % period)


@jit
def locate(tile: int, height: int, width: int, rows: int, columns: int) -> tuple[int, int, int, int, int]:
    """The image, top, left, height and width of a numbered tile."""
    down, across = -(-height // rows), -(-width // columns)
    top, left = tile // across % down * rows, tile % across * columns
    return tile // (across * down), top, left, min(rows, height - top), min(columns, width - left)


@jit
def copy_padded(image: np.ndarray, top: int, left: int, rows: int, columns: int, tile: np.ndarray) -> None:
    """Copy a part of the image to the corner of `tile`, mirrored where it lies beyond the edge."""
    height, width = image.shape
    first = max(-left, 0)
    last = first + (min(width - left, columns) - first) // 8 * 8
    for y in range(rows):
        row = mirror(top + y, height)
        for x in range(first, last, 8):
            store(tile, y * tile.shape[1] + x, load(image, row * width + left + x, 8))
    for x in range(columns - last + first):
        x += 0 if x < first else last - first
        column = mirror(left + x, width)
        for y in range(rows):
            tile[y, x] = image[mirror(top + y, height), column]


@jit
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros whose rows, at least `columns` long, start on cache lines."""
    columns = ((columns + 15) // 16 | 1) * 16  # an odd number of lines, so that a column uses every cache set
    memory = np.zeros(rows * columns + 16, np.float32)
    skip = -np.intp(memory.ctypes.data // 4) % 16
    return memory[skip : skip + rows * columns].reshape(rows, columns)


@inline_jit
def weighted(total: Any, source: np.ndarray, at: int, step: int, taps: np.ndarray, row: int) -> Any:
    """`total` plus the vectors that lie `step` apart from `at`, each times its tap."""
    for tap in range(taps.shape[1]):
        total += load(source, at + tap * step, WIDE) * splat(taps[np.uintp(row), tap], WIDE)
    return total


@inline_jit
def store_part(result: np.ndarray, at: int, vector: Any, count: int, spare: np.ndarray) -> None:
    """Store no more than `count` lanes. The start of `spare` may be overwritten."""
    if count >= WIDE:
        store(result, at, vector)
    else:
        store(spare, 0, vector)
        for x in range(count):
            store(result, at + x, load(spare, x, 1))


@inline_jit
def add_up(total: Any, source: np.ndarray, at: int, step: int, count: int) -> Any:
    for term in range(count):
        total += load(source, at + term * step, WIDE)
    return total


@inline_jit
def mean_across(
    row: np.ndarray,
    first: int,
    count: int,
    window: int,
    scale: Any,
    scales: np.ndarray,
    runs: np.ndarray,
    result: np.ndarray,
    at: int,
) -> None:
    """Store at `at` the scaled sums of `count` windows from `first`. Each is made of runs of √`window`."""
    run, zero = int(np.sqrt(window)), splat(0, WIDE)
    whole = window // run
    for x in range(0, count + window - run, WIDE):
        store(runs, x, add_up(zero, row, first + x, np.intp(1), run))
    for x in range(0, count, WIDE):
        total = add_up(
            add_up(zero, runs, x, run, whole), row, first + x + whole * run, np.intp(1), window - whole * run
        )
        store_part(result, at + x, total * load(scales, x, WIDE) * scale, count - x, runs)


@inline_jit
def share_of(position: int, length: int, window: int) -> float:
    """One over the pixels inside a position's window, along one axis."""
    return 1 / (min(position + (window - 1) // 2, length - 1) - max(position - window // 2, 0) + 1)
