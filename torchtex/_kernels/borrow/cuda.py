"""A Triton kernel for borrowing missing pixels. A block that has none is only copied."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.borrow import SHIFTS
from torchtex._kernels.cuda import locate

_ROWS, _COLUMNS = 4, 128
_FLAT_SHIFTS = tuple(part for shift in SHIFTS for part in shift)


def borrow_missing(planes: Tensor, result: Tensor) -> Any:
    count, height, width = planes.shape
    if planes.dtype != torch.float32 or height * width >= 1 << 31:
        return NotImplemented
    _borrow[(count * triton.cdiv(height, _ROWS) * triton.cdiv(width, _COLUMNS),)](
        planes, result, height, width, TURNS=len(SHIFTS), SHIFTS=_FLAT_SHIFTS, ROWS=_ROWS, COLUMNS=_COLUMNS
    )


@triton.jit
def _borrow(
    planes: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    TURNS: tl.constexpr,
    SHIFTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    image, y, x, inside = locate(height, width, ROWS, COLUMNS)
    planes += image * height * width
    value = tl.load(planes + (y * width + x))
    if tl.max((value != value).to(tl.int32), 0) > 0:
        for turn in tl.static_range(TURNS):
            down, across = y + SHIFTS[2 * turn], x + SHIFTS[2 * turn + 1]
            wanted = (value != value) & (down >= 0) & (down < height) & (across >= 0) & (across < width)
            value = tl.where(wanted, tl.load(planes + (down * width + across), wanted), value)
    tl.store(result + image * height * width + (y * width + x), value, inside)
