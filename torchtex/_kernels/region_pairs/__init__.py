"""Totals over the pairs of values that lie within each region of a volume.

Regions come as `runs` `(R, 2)`: where each starts and stops in the flattened volume. A run keeps to one line.
Those of region r are `runs[bounds[r] : bounds[r + 1]]`, in order.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.glcm.formulas import SUMS
from torchtex._kernels.glcm.pairs import overlap, pair_totals, widest_float
from torchtex._kernels.huge_pages import on_huge_pages

ACCUMULATORS = 1 << 12  # at least, so that the threads of a GPU do not all queue for one


def totals_reference(grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int]) -> Tensor:
    """Integer levels `(N, D, H, W)`, -1 where missing, to `(N, regions, directions, SUMS)`.

    `offsets` is the step of each direction in turn: deeper, down, across.
    """
    result = empty_totals(grey, runs, bounds, levels, offsets)
    for place, groups, first, second in _pairs(grey, runs, bounds, offsets):
        result[place] = pair_totals(groups, first, second, len(bounds) - 1, levels)
    return result


def moments_reference(values: Tensor, runs: Tensor, bounds: Tensor, offsets: list[int]) -> Tensor:
    """Floats `(N, D, H, W)`, NaN where missing, to `(N, regions, directions, 4)`.

    Those are the number of pairs (a, b), Σ(a - b)², Σ(a + b) and Σ(a + b)².
    """
    result, copies = empty_moments(values, runs, bounds, offsets), max(ACCUMULATORS // len(bounds), 1)
    for place, groups, first, second in _pairs(values.to(result.dtype), runs, bounds, offsets):
        both = first + second
        terms = torch.stack([torch.ones_like(both), (first - second) ** 2, both, both**2], -1).view(-1, 4)
        numbers = (groups + 1).where(~both.isnan(), 0).flatten()
        places = numbers * copies + torch.arange(len(numbers), device=numbers.device) % copies
        sums = terms.new_zeros(len(bounds) * copies, 4).index_add_(0, places, terms)
        result[place] = sums.view(-1, copies, 4)[1:].sum(1)
    return result


def _pairs(volumes: Tensor, runs: Tensor, bounds: Tensor, offsets: list[int]) -> Iterator[Any]:
    """For each volume and direction: its place in the result, each pair's region or -1, and their values."""
    rows = painted(runs, bounds, volumes.shape[1:]) - 1
    for direction in range(len(offsets) // 3):
        here, there = overlap(rows.shape, tuple(offsets[3 * direction : 3 * direction + 3]))
        groups = rows[here].where(rows[here] == rows[there], -1)
        for n, volume in enumerate(volumes):
            yield (n, slice(None), direction), groups, volume[here], volume[there]


def painted(runs: Tensor, bounds: Tensor, shape: torch.Size) -> Tensor:
    """The int32 number of each voxel's region, from 1. It is 0 outside them."""
    numbers = torch.repeat_interleave(bounds.diff(), output_size=len(runs)).int() + 1
    steps = on_huge_pages(numbers.new_empty(shape.numel() + 1)).zero_()
    steps.index_add_(0, runs[:, 0], numbers).index_add_(0, runs[:, 1], -numbers)
    return steps[:-1].cumsum_(0).view(shape)


def empty_totals(grey: Tensor, runs: Tensor, bounds: Tensor, levels: int, offsets: list[int]) -> Tensor:
    shape = grey.shape[0], bounds.shape[0] - 1, len(offsets) // 3, SUMS
    return grey.new_empty(shape, dtype=widest_float(grey.device))


def empty_moments(values: Tensor, runs: Tensor, bounds: Tensor, offsets: list[int]) -> Tensor:
    shape = values.shape[0], bounds.shape[0] - 1, len(offsets) // 3, 4
    return values.new_empty(shape, dtype=widest_float(values.device))


region_pair_totals = primitive("region_pair_totals", totals_reference, empty_totals)
region_pair_moments = primitive("region_pair_moments", moments_reference, empty_moments)
