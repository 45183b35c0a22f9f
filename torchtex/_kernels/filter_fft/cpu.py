"""A Numba kernel for FFT filters. A tile stays in cache from its transform to its last response.

Two real kernels ride in one complex one. A tile is stored as strips eight pixels wide, and each row of a
strip is one vector, eight real parts and then eight imaginary: so eight transforms run side by side.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.cpu.products import larger
from torchtex._kernels.cpu.simd import load, splat, store
from torchtex._kernels.cpu.tiles import aligned, copy_padded, locate
from torchtex._kernels.filter_fft import reach_of_missing, tile_size
from torchtex._kernels.filter_fft.simd import square_root, times_i, transpose, twice

_STRIP = 8
_VECTOR = 2 * _STRIP


def filter_fft(images: Tensor, kernels: Tensor, group: int, order: float, result: Tensor) -> Any:
    pixels = images.numpy()
    euclidean = (group, order) == (2, 2)
    if pixels.dtype != np.float32 or not (group == 1 or euclidean or (group % 2 == 0 and order == math.inf)):
        return NotImplemented
    if not np.isfinite(pixels).all():
        filter_fft(images.nan_to_num(0, 0, 0), kernels, group, order, result)
        result += reach_of_missing(images, kernels)
        return None
    count, height, width = images.shape
    filters, tall, wide = kernels.shape
    rows, columns = tile_size(height, tall), tile_size(width, wide)
    roots = _roots(max(rows, columns))
    pairs = (filters + 1) // 2
    spectra = np.empty((pairs, 2 * rows * columns), pixels.dtype)
    cost = 16 * rows * columns
    run_parallel(_transform_kernels, pairs, kernels.numpy(), rows, columns, roots, spectra, item_cost=cost)
    tiles = count * -(-height // (rows - tall + 1)) * -(-width // (columns - wide + 1))
    arguments = (
        pixels,
        tall,
        wide,
        rows,
        columns,
        roots,
        spectra,
        group,
        euclidean,
        result.numpy(),
    )
    return run_parallel(_filter_tiles, tiles, *arguments, item_cost=cost * (pairs + 1))


@lru_cache
def _roots(size: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(size) / size
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@jit
def _workspace(rows: int, columns: int) -> tuple[np.ndarray, int, int, int]:
    """Memory for two strips, then from the offsets returned for one more and for two whole tiles."""
    strip = max(rows, columns) * _VECTOR
    tile = columns // _STRIP * (rows + 1) * _VECTOR + rows * _VECTOR // _STRIP
    return aligned(1, 3 * strip + 2 * tile), 2 * strip, 3 * strip, 3 * strip + tile


@jit
def _rotate(vector: Any, cos: float, sin: float) -> Any:
    return vector * splat(cos, _VECTOR) + times_i(vector) * splat(sin, _VECTOR)


@jit
def _fft(work: np.ndarray, source: int, target: int, size: int, roots: np.ndarray, sign: int) -> None:
    """Transform a strip of `size` rows, with exponents of the given sign (Stockham's radix-4 form)."""
    turn = splat(sign, _VECTOR)
    quarter, spacing = size // 4 * _VECTOR, sign * (len(roots) // size)
    remaining, stride, buffer = size, 1, 0
    while remaining >= 4:
        output = target if remaining == 4 else buffer
        span = stride * _VECTOR
        for p in range(remaining // 4):
            root = p * stride * spacing
            first = roots[root, 0], roots[root, 1]
            second = roots[2 * root, 0], roots[2 * root, 1]
            third = roots[3 * root, 0], roots[3 * root, 1]
            for q in range(stride):
                at, to = source + p * span + q * _VECTOR, output + 4 * p * span + q * _VECTOR
                a, c = load(work, at, _VECTOR), load(work, at + 2 * quarter, _VECTOR)
                b, d = load(work, at + quarter, _VECTOR), load(work, at + 3 * quarter, _VECTOR)
                a, c, b, d = a + c, a - c, b + d, times_i(b - d)
                store(work, to, a + b)
                store(work, to + span, _rotate(c + d * turn, *first))
                store(work, to + 2 * span, _rotate(a - b, *second))
                store(work, to + 3 * span, _rotate(c - d * turn, *third))
        source, buffer = output, size * _VECTOR - buffer
        remaining, stride = remaining // 4, stride * 4
    if remaining == 2:
        for at in range(0, 2 * quarter, _VECTOR):
            a, b = load(work, source + at, _VECTOR), load(work, source + at + 2 * quarter, _VECTOR)
            store(work, target + at, a + b)
            store(work, target + at + 2 * quarter, a - b)


@jit
def _turn_over(work: np.ndarray, strip: int, length: int, target: int, pitch: int) -> None:
    """Transpose the first `length` rows of a strip into the strips that lie `pitch` apart from `target`."""
    for block in range(-(-length // _STRIP)):
        for part in range(0, _VECTOR, _STRIP):
            transpose(work, strip + block * _STRIP * _VECTOR + part, target + block * pitch + part, _VECTOR)


@jit
def _spectrum(
    parts: np.ndarray,
    rows: int,
    columns: int,
    roots: np.ndarray,
    sign: int,
    work: np.ndarray,
    strip: int,
    target: int,
) -> None:
    """Transform the real and, if given, imaginary `parts` `(1 or 2, h, w)` of a tile, padded with zeros."""
    pitch = columns * _VECTOR
    for at in range(target, target + rows // _STRIP * pitch, _VECTOR):
        store(work, at, splat(0, _VECTOR))
    count, height, width = parts.shape
    for x in range(0, width, _STRIP):
        for y in range(rows):
            store(work, strip + y * _VECTOR, splat(0, _VECTOR))
        for part in range(count):
            for y in range(height):
                store(
                    work,
                    strip + y * _VECTOR + part * _STRIP,
                    load(parts, (part * height + y) * width + x, _STRIP),
                )
        _fft(work, strip, strip, rows, roots, sign)
        _turn_over(work, strip, rows, target + x * _VECTOR, pitch)
    for at in range(target, target + rows // _STRIP * pitch, pitch):
        _fft(work, at, at, columns, roots, sign)


@jit
def _transform_kernels(
    kernels: np.ndarray,
    rows: int,
    columns: int,
    roots: np.ndarray,
    spectra: np.ndarray,
    start: int,
    stop: int,
) -> None:
    count, tall, wide = kernels.shape
    work, strip, spectrum, _ = _workspace(rows, columns)
    parts = np.zeros((2, tall, -(-wide // _STRIP) * _STRIP), kernels.dtype)
    for pair in range(start, stop):
        for part in range(2):
            for y in range(tall):
                for x in range(wide):
                    parts[part, y, x] = kernels[min(2 * pair + part, count - 1), y, x] / (rows * columns)
        _spectrum(parts, rows, columns, roots, np.intp(1), work, strip, spectrum)
        for at in range(0, spectra.shape[1], _VECTOR):
            store(spectra, pair * spectra.shape[1] + at, load(work, spectrum + at, _VECTOR))


@jit
def _filter_tiles(
    images: np.ndarray,
    tall: int,
    wide: int,
    rows: int,
    columns: int,
    roots: np.ndarray,
    spectra: np.ndarray,
    group: int,
    euclidean: bool,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, count, height, width = result.shape
    work, strip, spectrum, responses = _workspace(rows, columns)
    pitch = (rows + 1) * _VECTOR  # not a power of two, or the strips would share their cache sets
    tile = np.empty((1, rows, columns), np.float32)
    for number in range(start, stop):
        n, top, left, down, across = locate(number, height, width, rows - tall + 1, columns - wide + 1)
        copy_padded(images[n], top - tall // 2, left - wide // 2, rows, columns, tile[0])
        _spectrum(tile, rows, columns, roots, np.intp(-1), work, strip, spectrum)
        blocks = -(-across // _STRIP)
        for pair in range(len(spectra)):
            for y in range(0, rows, _STRIP):
                for x in range(columns):
                    at = 2 * y * columns + x * _VECTOR
                    value = load(work, spectrum + at, _VECTOR)
                    at += pair * spectra.shape[1]
                    cos, sin = twice(load(spectra, at, _STRIP)), twice(load(spectra, at + _STRIP, _STRIP))
                    store(work, strip + x * _VECTOR, value * cos + times_i(value) * sin)
                _fft(work, strip, strip, columns, roots, np.intp(1))
                _turn_over(work, strip, across, responses + y * _VECTOR, pitch)
            for at in range(responses, responses + blocks * pitch, pitch):
                _fft(work, at, at, rows, roots, np.intp(1))
            # A group's largest square so far waits in `tile`, which has been transformed.
            for y in range(down if group > 1 else 0):
                for block in range(blocks):
                    at, kept = responses + block * pitch + y * _VECTOR, y * columns + block * _STRIP
                    real, imaginary = load(work, at, _STRIP), load(work, at + _STRIP, _STRIP)
                    real, imaginary = real * real, imaginary * imaginary
                    power = real + imaginary if euclidean else larger(real, imaginary)
                    if 2 * pair % group:
                        power = larger(power, load(tile, kept, _STRIP))
                    store(tile, kept, power)
                    store(work, at, square_root(power))
            for k in range(2 * pair // group, min((2 * pair + 2) // group, count)):
                for y in range(down):
                    at = responses + y * _VECTOR + (k % 2 * _STRIP if group == 1 else 0)
                    to = ((n * count + k) * height + top + y) * width + left
                    whole = across // _STRIP
                    for block in range(whole):
                        store(result, to + block * _STRIP, load(work, at + block * pitch, _STRIP))
                    for x in range(across - whole * _STRIP):
                        store(result, to + whole * _STRIP + x, load(work, at + whole * pitch + x, 1))
