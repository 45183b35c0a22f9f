"""Borrowing values for missing pixels. A few fixed shifts move whole pieces of texture, which stay intact."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._kernels.dispatch import primitive

STEPS = 1, 4, 16, 64
WAYS = (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)
SHIFTS = tuple((step * down, step * across) for step in STEPS for down, across in WAYS)


def reference(planes: Tensor) -> Tensor:
    """Each NaN in `(N, H, W)` takes the first number that lies one of the `SHIFTS` away, if any does."""
    (_, height, width), margin = planes.shape, STEPS[-1]
    padded = pad(planes, [margin] * 4, value=torch.nan)
    for down, across in SHIFTS:
        shifted = padded[:, margin + down :, margin + across :][:, :height, :width]
        planes = shifted.where(planes.isnan(), planes)
    return planes


borrow_missing = primitive("borrow_missing", reference, lambda planes: planes.new_empty(planes.shape))
