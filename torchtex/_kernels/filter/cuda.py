"""Direct and separable filters in Triton. They reflect as they load, so nothing is padded.

In the separable kernels a thread owns one column. Its rows are a tuple, and so stay in its registers.
"""

# mypy: disable-error-code="assignment, misc"
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate, locate_tile, mirror
from torchtex._kernels.window.cuda import window_mean

_COLUMNS = 128
_LINES = 32  # that a thread of the fused kernel filters across, and then combines downwards
_FUSED_TAPS = 13  # beyond this, loading each pixel once a tap costs more than a second trip through memory
_ROWS = 16  # that a thread of the two-pass kernel sums
_BLOCKS = 12, 3, 1  # of taps, which share their loads. The smaller ones take what is left


def filter_direct(images: Tensor, kernels: Tensor, result: Tensor) -> Any:
    count, height, width = images.shape
    filters, tall, wide = kernels.shape
    if height * width >= 1 << 31:
        return NotImplemented
    together = min(triton.next_power_of_2(filters), 8 if 0 < filters % 16 <= 8 else 16)
    rows = 1 if images.numel() < 1 << 17 else 4 if together > 4 else 8
    tiles = count * triton.cdiv(height, rows) * triton.cdiv(width, _COLUMNS)
    _correlate[(tiles, triton.cdiv(filters, together))](
        images,
        kernels,
        result,
        height,
        width,
        FILTERS=filters,
        TALL=tall,
        WIDE=wide,
        TOGETHER=together,
        ROWS=rows,
        COLUMNS=_COLUMNS,
        REPEATS=tall // 2 >= height or wide // 2 >= width,
        maxnreg=255 if filters > together == 16 and rows > 1 else None,  # or the assembler spills
    )


def filter_separable(
    images: Tensor, columns: Tensor, rows: Tensor, result: Tensor, magnitude: bool = False
) -> Any:
    (count, height, width), (filters, tall), wide = images.shape, columns.shape, rows.shape[1]
    if height * width >= 1 << 31:
        return NotImplemented
    if max(tall, wide) <= _FUSED_TAPS:
        tiles = count * triton.cdiv(height, _LINES + 1 - tall) * triton.cdiv(width, _COLUMNS)
        _both_ways[(tiles, filters)](
            images,
            columns,
            rows,
            result,
            height,
            width,
            TALL=tall,
            WIDE=wide,
            LINES=_LINES,
            COLUMNS=_COLUMNS,
            MAGNITUDE=magnitude,
            REPEATS=tall // 2 >= height or wide // 2 >= width,
        )
        return None
    turned = result.new_empty(count, filters, width, height)
    _pass(images[:, None].expand_as(result), columns, turned, False)
    _pass(turned, rows, result, magnitude)


def _pass(planes: Tensor, taps: Tensor, turned: Tensor, magnitude: bool) -> None:
    count, filters, height, width = planes.shape
    _down[(count * triton.cdiv(height, _ROWS) * triton.cdiv(width, _COLUMNS), filters)](
        planes,
        taps,
        turned,
        *planes.stride()[:2],
        height,
        width,
        taps.shape[1],
        BLOCKS=_BLOCKS,
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        MAGNITUDE=magnitude,
        REPEATS=taps.shape[1] // 2 + _ROWS >= height,
    )


def filter_energy(images: Tensor, columns: Tensor, rows: Tensor, window: int, result: Tensor) -> Any:
    if filter_separable(images, columns, rows, result, magnitude=True) is NotImplemented:
        return NotImplemented
    return window_mean(result, window, False, result)  # its first pass makes a copy


@triton.jit(do_not_specialize=["height", "width"])
def _both_ways(
    images: tl.tensor,
    columns: tl.tensor,
    rows: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    TALL: tl.constexpr,
    WIDE: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
    MAGNITUDE: tl.constexpr,
    REPEATS: tl.constexpr,
) -> None:
    image, top, left = locate_tile(height, width, LINES + 1 - TALL, COLUMNS)
    k, x = tl.program_id(1), left + tl.arange(0, COLUMNS)
    images += image * height * width
    starts = ()
    lines = ()
    for i in tl.static_range(LINES):
        starts += (mirror(tl.minimum(top + i, height + TALL - 2) - TALL // 2, height, REPEATS) * width,)
        lines += (tl.zeros((COLUMNS,), result.dtype.element_ty),)
    for j in range(WIDE):
        column = images + mirror(tl.minimum(x, width - 1) + (j - WIDE // 2), width, REPEATS)
        tap = tl.load(rows + k * WIDE + j)
        added = ()
        for i in tl.static_range(LINES):
            added += (lines[i] + tap * tl.load(column + starts[i]),)
        lines = added
    taps = _scalars(columns + k * TALL, TALL)
    result += (image * tl.num_programs(1) + k) * height * width + top * width + x
    for i in tl.static_range(LINES + 1 - TALL):
        total = taps[0] * lines[i]
        for j in tl.static_range(1, TALL):
            total += taps[j] * lines[i + j]
        tl.store(result + i * width, tl.abs(total) if MAGNITUDE else total, (x < width) & (top + i < height))


@triton.jit(do_not_specialize=["image_stride", "filter_stride", "width", "length"])
def _down(
    planes: tl.tensor,
    taps: tl.tensor,
    turned: tl.tensor,
    image_stride: tl.tensor,
    filter_stride: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    length: tl.tensor,
    BLOCKS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MAGNITUDE: tl.constexpr,
    REPEATS: tl.constexpr,
) -> None:
    """Filters down the columns, and stores them as rows. One binary serves every `length` of filter."""
    image, top, left = locate_tile(height, width, ROWS, COLUMNS)
    k, x = tl.program_id(1).to(tl.int64), left + tl.arange(0, COLUMNS)
    column = planes + image * image_stride + k * filter_stride + tl.minimum(x, width - 1)
    sums = ()
    for _ in tl.static_range(ROWS):
        sums += (tl.zeros((COLUMNS,), turned.dtype.element_ty),)
    taps += k * length
    first, done = top - length // 2, 0
    for size in tl.static_range(len(BLOCKS)):
        while done + BLOCKS[size] <= length:
            weights = _scalars(taps + done, BLOCKS[size])
            sums = _add_rows(sums, weights, column, first + done, height, width, REPEATS)
            done += BLOCKS[size]
    for _ in tl.static_range(4):  # 16 vectors become one matrix
        joined = ()
        for i in tl.static_range(len(sums) // 2):
            joined += (tl.join(sums[i], sums[i + len(sums) // 2]),)
        sums = joined
    total, y = tl.reshape(sums[0], (COLUMNS, ROWS)), top + tl.arange(0, ROWS)[None, :]
    turned += (image * tl.num_programs(1) + k) * height * width + (x[:, None] * height + y)
    tl.store(turned, tl.abs(total) if MAGNITUDE else total, (x[:, None] < width) & (y < height))


@triton.jit
def _add_rows(
    sums: tl.tuple,
    weights: tl.tuple,
    column: tl.tensor,
    first: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    REPEATS: tl.constexpr,
) -> tl.tuple:
    """Each sum gains the rows from its own onwards, times `weights`. A row is loaded once for all."""
    lines = ()
    for i in tl.static_range(len(sums) + len(weights) - 1):
        lines += (tl.load(column + mirror(first + i, height, REPEATS) * width),)
    added = ()
    for i in tl.static_range(len(sums)):
        total = sums[i]
        for j in tl.static_range(len(weights)):
            total += weights[j] * lines[i + j]
        added += (total,)
    return added


@triton.jit
def _scalars(values: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    loaded = ()
    for i in tl.static_range(COUNT):
        loaded += (tl.load(values + i),)
    return loaded


@triton.jit
def _correlate(
    images: tl.tensor,
    kernels: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    FILTERS: tl.constexpr,
    TALL: tl.constexpr,
    WIDE: tl.constexpr,
    TOGETHER: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    REPEATS: tl.constexpr,
) -> None:
    image, y, x, inside = locate(height, width, ROWS, COLUMNS)
    images += image * height * width
    k = tl.program_id(1) * TOGETHER + tl.arange(0, TOGETHER)[None, :]
    kernels += tl.minimum(k, FILTERS - 1) * (TALL * WIDE)
    total = tl.zeros((ROWS * COLUMNS, TOGETHER), result.dtype.element_ty)
    for i in range(TALL):
        row = images + mirror(y[:, None] + (i - TALL // 2), height, REPEATS) * width
        for j in tl.range(WIDE, loop_unroll_factor=4):
            pixels = tl.load(row + mirror(x[:, None] + (j - WIDE // 2), width, REPEATS))
            total += pixels * tl.load(kernels + (i * WIDE + j))
    result += (image * FILTERS + k) * height * width + (y * width + x)[:, None]
    tl.store(result, total, inside[:, None] & (k < FILTERS))
