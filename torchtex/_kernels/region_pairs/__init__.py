"""Totals over the pairs of grey levels that lie within each region of a volume.

Regions come as `runs` `(R, 2)`: where each starts and stops in the flattened volume. A run keeps to one line.
Those of region r are `runs[bounds[r] : bounds[r + 1]]`, in order.
"""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.glcm.formulas import SUMS
from torchtex._kernels.glcm.pairs import overlap, pair_totals, widest_float


def reference(grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int]) -> Tensor:
    """Integer levels `(N, D, H, W)`, -1 where missing, to `(N, regions, directions, SUMS)`.

    `offsets` is the step of each direction in turn: deeper, down, across.
    """
    result = empty_totals(grey, runs, bounds, levels, offsets)
    rows = painted(runs, bounds, grey.shape[1:]) - 1
    for direction in range(len(offsets) // 3):
        here, there = overlap(rows.shape, tuple(offsets[3 * direction : 3 * direction + 3]))
        groups = rows[here].where(rows[here] == rows[there], -1)
        for totals, volume in zip(result, grey, strict=True):
            totals[:, direction] = pair_totals(groups, volume[here], volume[there], len(totals), levels)
    return result


def painted(runs: Tensor, bounds: Tensor, shape: torch.Size) -> Tensor:
    """The int32 number of each voxel's region, from 1. It is 0 outside them."""
    numbers = torch.repeat_interleave(bounds.diff(), output_size=len(runs)).int() + 1
    steps = numbers.new_zeros(shape.numel() + 1)
    steps.index_add_(0, runs[:, 0], numbers).index_add_(0, runs[:, 1], -numbers)
    return steps[:-1].cumsum_(0).view(shape)


def empty_totals(grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int]) -> Tensor:
    shape = grey.shape[0], bounds.shape[0] - 1, len(offsets) // 3, SUMS
    return grey.new_empty(shape, dtype=widest_float(grey.device))


region_pair_totals = primitive("region_pair_totals", reference, empty_totals)
