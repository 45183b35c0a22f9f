"""A Numba kernel for local binary patterns: a row at a time, one vectorised pass for each point."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._graphs import constant
from torchtex._kernels.cpu import run_parallel, strict_jit
from torchtex._kernels.filter import reflect
from torchtex._kernels.lbp import METHODS, TABLE_POINTS, WORD_POINTS, circle, code_table, tie_tolerance

_ROR, _UNIFORM, _NRI_UNIFORM = (METHODS.index(method) for method in ("ror", "uniform", "nri_uniform"))


def lbp_codes(images: Tensor, points: int, radius: float, method: str, compact: bool, result: Tensor) -> Any:
    if points > WORD_POINTS:
        return NotImplemented
    count, height, width = images.shape
    padded = reflect(images, *[math.ceil(radius)] * 4).contiguous().numpy()
    corners, weights = _samples(points, radius, padded.dtype)
    table = (
        constant(code_table, images, points, method, compact).numpy() if points <= TABLE_POINTS else _NO_TABLE
    )
    tolerance = padded.dtype.type(-tie_tolerance(images.dtype))
    arguments = (
        padded,
        corners,
        weights,
        tolerance,
        table,
        METHODS.index(method),
        result.numpy(),
    )
    return run_parallel(_code_rows, count * height, *arguments, item_cost=width * points)


_NO_TABLE = np.empty(0, np.int32)


@lru_cache
def _samples(points: int, radius: float, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    samples = np.array(circle(points, radius))
    return (samples[:, :4] + math.ceil(radius)).astype(np.intp), samples[:, 4:].astype(dtype)


@strict_jit
def _count_ones(word: int) -> int:
    word -= word >> 1 & 0x5555555555555555
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
    return (word + (word >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@strict_jit
def _encode_row(codes: np.ndarray, points: int, method: int) -> None:
    """Turn patterns too long for a table into codes, in place."""
    full, last = (1 << points) - 1, points - 1
    if method == _ROR:
        patterns = codes.copy()
        for turn in range(1, points):
            for x in range(codes.size):
                codes[x] = min(codes[x], (patterns[x] >> turn | patterns[x] << (points - turn)) & full)
    elif method == _UNIFORM:
        for x in range(codes.size):
            starts = codes[x] & ~(codes[x] << 1 | codes[x] >> last)
            codes[x] = points + 1 if starts & (starts - 1) else _count_ones(codes[x])
    elif method == _NRI_UNIFORM:
        for x in range(codes.size):
            starts = codes[x] & ~(codes[x] << 1 | codes[x] >> last)
            turn = points - _count_ones(starts - 1) if starts > 1 else 0
            code = max(1 + (_count_ones(codes[x]) - 1) * points + turn, 0)
            codes[x] = points * last + 2 if starts & (starts - 1) else code


@strict_jit
def _code_rows(
    padded: np.ndarray,
    corners: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    table: np.ndarray,
    method: int,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = result.shape
    points, reach = len(corners), (padded.shape[1] - height) // 2
    words = np.zeros((2, width), np.uint32)  # twice as many lanes as int64
    for row in range(start, stop):
        image, y = padded[row // height], row % height
        centre, codes = image[y + reach, reach:], result[row // height, y]
        for point in range(points):
            y0, y1, x0, x1 = corners[point, 0], corners[point, 1], corners[point, 2], corners[point, 3]
            a, b, c, d = image[y + y0, x0:], image[y + y0, x1:], image[y + y1, x0:], image[y + y1, x1:]
            wa, wb, wc, wd = weights[point, 0], weights[point, 1], weights[point, 2], weights[point, 3]
            word, bit = words[point // 32], 1 << point % 32
            if y0 == y1 and x0 == x1:
                for x in range(width):
                    word[x] |= bit if a[x] >= centre[x] else 0
                continue
            for x in range(width):
                m = centre[x]
                above = ((a[x] - m) * wa + (d[x] - m) * wd) + ((b[x] - m) * wb + (c[x] - m) * wc)
                word[x] |= bit if above >= abs(m) * tolerance else 0
        if table.size:
            for x in range(width):
                codes[x] = table[words[0, x]]
        else:
            for x in range(width):
                codes[x] = np.int64(words[0, x]) | np.int64(words[1, x]) << 32
            _encode_row(codes, points, method)
        for x in range(width):
            words[0, x] = words[1, x] = 0
