"""One Triton kernel for direct and separable filters. It reflects as it loads, so nothing is padded."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate, mirror
from torchtex._kernels.window.cuda import window_mean

_COLUMNS = 128
_ONE_PASS_TAPS = 49  # up to here a second trip through memory costs more than separating saves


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
        result.stride(0),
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


def filter_separable(images: Tensor, columns: Tensor, rows: Tensor, result: Tensor) -> Any:
    if len(columns) > 1 and columns.shape[1] * rows.shape[1] <= _ONE_PASS_TAPS:
        return filter_direct(images, columns[:, :, None] * rows[:, None, :], result)
    between = torch.empty_like(images)
    for k in range(len(columns)):
        if filter_direct(images, columns[k : k + 1, :, None], between) is NotImplemented:
            return NotImplemented
        filter_direct(between, rows[k : k + 1, None], result[:, k])


def filter_energy(images: Tensor, columns: Tensor, rows: Tensor, window: int, result: Tensor) -> Any:
    if filter_separable(images, columns, rows, result) is NotImplemented:
        return NotImplemented
    return window_mean(result.abs_(), window, False, result)  # its first pass makes a copy


@triton.jit
def _correlate(
    images: tl.tensor,
    kernels: tl.tensor,
    result: tl.tensor,
    result_stride: tl.tensor,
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
    result += image * result_stride + k.to(tl.int64) * height * width + (y * width + x)[:, None]
    tl.store(result, total, inside[:, None] & (k < FILTERS))
