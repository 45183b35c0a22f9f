"""A Numba kernel for borrowing missing pixels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.borrow import SHIFTS
from torchtex._kernels.cpu import jit, run_parallel


def borrow_missing(planes: Tensor, result: Tensor) -> Any:
    if planes.dtype != torch.float32:
        return NotImplemented
    count, height, width = planes.shape
    run_parallel(_borrow, count * height, planes.numpy(), np.array(SHIFTS), result.numpy(), item_cost=width)


@jit
def _borrow(planes: np.ndarray, shifts: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    _, height, width = planes.shape
    for row in range(start, stop):
        n, y = divmod(row, height)
        for x in range(width):
            value, turn = planes[n, y, x], 0
            while np.isnan(value) and turn < len(shifts):
                down, across = y + shifts[turn, 0], x + shifts[turn, 1]
                if 0 <= down < height and 0 <= across < width:
                    value = planes[n, down, across]
                turn += 1
            result[n, y, x] = value
