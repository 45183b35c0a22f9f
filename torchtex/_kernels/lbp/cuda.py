"""A Triton kernel for local binary patterns. The circle is compiled in, so points share their loads."""

from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._graphs import constant
from torchtex._kernels.cuda import locate, mirror
from torchtex._kernels.lbp import TABLE_POINTS, WORD_POINTS, circle, code_table, tie_tolerance

_ROWS, _COLUMNS = 4, 128


def lbp_codes(images: Tensor, points: int, radius: float, method: str, compact: bool, result: Tensor) -> Any:
    count, height, width = images.shape
    if images.dtype != torch.float32 or points > WORD_POINTS or height * width >= 1 << 31:
        return NotImplemented
    table = constant(code_table, images, points, method, compact) if points <= TABLE_POINTS else None
    _code[(count * triton.cdiv(height, _ROWS) * triton.cdiv(width, _COLUMNS),)](
        images,
        table,
        result,
        height,
        width,
        POINTS=points,
        CIRCLE=_flat_circle(points, radius),
        METHOD=method if table is None else "default",
        TOLERANCE=tie_tolerance(images.dtype),
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        REPEATS=radius + 1 > min(height, width),
        enable_fp_fusion=False,  # round as the reference does
    )


@lru_cache
def _flat_circle(points: int, radius: float) -> tuple[float, ...]:
    return tuple(value for sample in circle(points, radius) for value in sample)


@triton.jit
def _code(
    images: tl.tensor,
    table: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    POINTS: tl.constexpr,
    CIRCLE: tl.constexpr,
    METHOD: tl.constexpr,
    TOLERANCE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    REPEATS: tl.constexpr,
) -> None:
    image, y, x, inside = locate(height, width, ROWS, COLUMNS)
    images += image * height * width
    centre = tl.load(images + (y * width + x))
    slack = tl.abs(centre) * -TOLERANCE
    pattern = tl.zeros((ROWS * COLUMNS,), tl.int32 if POINTS < 32 else tl.int64)
    ones = tl.zeros_like(y)
    for point in tl.static_range(POINTS):
        near = images + mirror(y + CIRCLE[8 * point], height, REPEATS) * width
        far = images + mirror(y + CIRCLE[8 * point + 1], height, REPEATS) * width
        x0 = mirror(x + CIRCLE[8 * point + 2], width, REPEATS)
        x1 = mirror(x + CIRCLE[8 * point + 3], width, REPEATS)
        if CIRCLE[8 * point] == CIRCLE[8 * point + 1] and CIRCLE[8 * point + 2] == CIRCLE[8 * point + 3]:
            bit = tl.load(near + x0) >= centre
        else:
            a = (tl.load(near + x0) - centre) * CIRCLE[8 * point + 4]
            b = (tl.load(near + x1) - centre) * CIRCLE[8 * point + 5]
            c = (tl.load(far + x0) - centre) * CIRCLE[8 * point + 6]
            d = (tl.load(far + x1) - centre) * CIRCLE[8 * point + 7]
            bit = (a + d) + (b + c) >= slack
        pattern |= bit.to(pattern.dtype) << point
        ones += bit.to(tl.int32)
    code = _encode(pattern, ones, POINTS, METHOD)
    if table is not None:
        code = tl.load(table + code)
    tl.store(result + image * height * width + (y * width + x), code.to(tl.int64), inside)


@triton.jit
def _encode(pattern: tl.tensor, ones: tl.tensor, POINTS: tl.constexpr, METHOD: tl.constexpr) -> tl.tensor:
    code = pattern
    if METHOD == "ror":
        for _ in tl.static_range(POINTS - 1):
            pattern = pattern >> 1 | (pattern & 1) << (POINTS - 1)
            code = tl.minimum(code, pattern)
    elif METHOD != "default":
        starts = pattern & ~(pattern << 1 | pattern >> (POINTS - 1))
        uniform = starts & (starts - 1) == 0
        if METHOD == "uniform":
            code = tl.where(uniform, ones, POINTS + 1)
        else:
            start = (starts.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127  # the one bit's exponent
            code = tl.maximum(1 + (ones - 1) * POINTS + tl.where(starts > 1, POINTS - start, 0), 0)
            code = tl.where(uniform, code, POINTS * (POINTS - 1) + 2)
    return code
