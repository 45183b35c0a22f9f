"""The pyramid's network in Triton: one launch a level. The finest level's hidden units never reach memory."""

# mypy: disable-error-code="assignment"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate

WIDEST = 64  # of the layers after the first: more would not fit in the registers
_ROWS, _COLUMNS = 4, 16  # of a tile, whose pixels share most of their coarser cells
_UNITS = 32  # of the first layer, at a time
_STEP = 16  # the fewest inputs that the tensor cores take


def perceptron(finest: Tensor, coarser: list[Tensor], layers: list[Tensor], outputs: Tensor) -> Any:
    first, *later = (layer.contiguous() for layer in layers)
    widths = [layer.shape[1] for layer in later]
    if finest.dtype != torch.float32 or len(later) not in (1, 2) or max(widths) > WIDEST:
        return NotImplemented
    units, end, coarse = first.shape[1], len(first) - 1, first[-1]
    for maps in reversed([finest, *coarser]):
        count, depth, height, width = maps.shape
        result = outputs if maps is finest else maps.new_empty(count, height, width, units)
        _level[(count * triton.cdiv(height, _ROWS) * triton.cdiv(width, _COLUMNS),)](
            maps.contiguous(),
            first[end - depth : end],
            coarse,
            later[0],
            later[-1],
            result,
            height,
            width,
            DEPTH=depth,
            UNITS=units,
            COARSEST=coarse.ndim == 1,
            SECOND=widths[0] if maps is finest else 0,
            THIRD=widths[1] if maps is finest and len(widths) > 1 else 0,
            WIDE=max(triton.next_power_of_2(max(widths)), _STEP),
            ROWS=_ROWS,
            COLUMNS=_COLUMNS,
            CHUNK=_UNITS,
            STEP=_STEP,
            num_stages=1,
        )
        end, coarse = end - depth, result


@triton.jit(do_not_specialize=["height", "width"])
def _level(
    maps: tl.tensor,
    weights: tl.tensor,
    coarse: tl.tensor,
    second: tl.tensor,
    third: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    DEPTH: tl.constexpr,
    UNITS: tl.constexpr,
    COARSEST: tl.constexpr,
    SECOND: tl.constexpr,
    THIRD: tl.constexpr,
    WIDE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    CHUNK: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """`coarse` is the coarser level's sums `(B, h, w, UNITS)` or, at the coarsest, the bias."""
    image, y, x, inside = locate(height, width, ROWS, COLUMNS)
    pixels, pixel, output = height.to(tl.int64) * width, y * width + x, tl.arange(0, WIDE)
    logits = tl.zeros((ROWS * COLUMNS, WIDE), tl.float32)
    for first_unit in range(0, UNITS, CHUNK):
        unit = first_unit + tl.arange(0, CHUNK)
        if COARSEST:
            sums = tl.zeros((ROWS * COLUMNS, CHUNK), tl.float32) + _row(coarse, unit, UNITS)
        else:
            sums = _doubled(coarse, image, y, x, (height + 1) // 2, (width + 1) // 2, unit, UNITS)
        for first_map in range(0, DEPTH, STEP):
            d = first_map + tl.arange(0, STEP)
            values = tl.load(
                maps + (image * DEPTH + d[None, :]) * pixels + pixel[:, None], d[None, :] < DEPTH, 0.0
            )
            sums = tl.dot(values, _block(weights, d, unit, DEPTH, UNITS), sums, input_precision="tf32x3")
        if SECOND:
            block = _block(second, unit, output, UNITS, SECOND)
            logits = tl.dot(tl.maximum(sums, 0.0), block, logits, input_precision="tf32x3")
        else:
            places = result + (image * pixels + pixel[:, None]) * UNITS + unit[None, :]
            tl.store(places, sums, inside[:, None] & (unit < UNITS)[None, :])
    if SECOND:
        logits += _row(second + UNITS * SECOND, output, SECOND)
        if THIRD:
            block = _block(third, output, output, SECOND, THIRD)
            logits = tl.dot(tl.maximum(logits, 0.0), block, input_precision="tf32x3")
            logits += _row(third + SECOND * THIRD, output, THIRD)
        classes = THIRD if THIRD else SECOND
        planes = result + (image * classes + output[None, :]) * pixels + pixel[:, None]
        tl.store(planes, logits, inside[:, None] & (output < classes)[None, :])


@triton.jit
def _row(values: tl.tensor, columns: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(values + columns, columns < COLUMNS, 0.0)[None, :]


@triton.jit
def _block(
    matrix: tl.tensor, rows: tl.tensor, columns: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    inside = (rows < ROWS)[:, None] & (columns < COLUMNS)[None, :]
    return tl.load(matrix + rows[:, None] * COLUMNS + columns[None, :], inside, 0.0)


@triton.jit
def _doubled(
    coarse: tl.tensor,
    image: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    unit: tl.tensor,
    UNITS: tl.constexpr,
) -> tl.tensor:
    """Bilinear: each pixel lies a quarter of the way from its own cell to the next, down and across."""
    total = tl.zeros((y.shape[0], unit.shape[0]), tl.float32)
    for down in tl.static_range(2):
        row = tl.minimum(tl.maximum(y // 2 + down * (2 * (y % 2) - 1), 0), height - 1)
        for across in tl.static_range(2):
            column = tl.minimum(tl.maximum(x // 2 + across * (2 * (x % 2) - 1), 0), width - 1)
            cells = coarse + ((image * height + row) * width + column)[:, None] * UNITS
            share = (0.25 if down else 0.75) * (0.25 if across else 0.75)
            total += share * tl.load(cells + unit[None, :], (unit < UNITS)[None, :], 0.0)
    return total
