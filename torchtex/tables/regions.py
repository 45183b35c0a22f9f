"""The regions that a table has rows for."""

from functools import cached_property, reduce
from operator import and_
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._kernels.region_pairs import painted
from torchtex.features.levels import scattered

# Not every device can index these.
WIDE_UNSIGNED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


class Regions:
    """Regions of a stack of slices `(D, H, W)`, in the order of their `labels`.

    They are kept as runs along the lines, so neither the number of regions nor their labels cost memory.
    Those of region r are `runs[bounds[r] : bounds[r + 1]]`: starts and stops in the flattened stack.
    """

    def __init__(self, labels: Tensor, runs: Tensor, bounds: Tensor, shape: torch.Size) -> None:
        self.labels, self.runs, self.bounds, self.shape = labels, runs, bounds, shape

    @classmethod
    def labelled(cls, stack: Tensor) -> Self:
        """A region for each label above 0."""
        if stack.dtype in WIDE_UNSIGNED:
            stack = stack.to(WIDE_UNSIGNED[stack.dtype])
        begins = torch.ones(stack.shape, dtype=torch.bool, device=stack.device)
        torch.ne(stack[..., 1:], stack[..., :-1], out=begins[..., 1:])
        starts = _where(begins)
        runs = pad(starts, (0, 1), value=stack.numel()).unfold(0, 2, 1).contiguous()
        owners, order = stack.flatten()[starts].long().sort(stable=True)
        outside = int(torch.searchsorted(owners, 1))
        labels, counts = owners[outside:].unique_consecutive(return_counts=True)
        return cls(labels, runs.index_select(0, order[outside:]), pad(counts.cumsum(0), (1, 0)), stack.shape)

    @classmethod
    def whole(cls, shape: torch.Size, count: int, device: torch.device) -> Self:
        """A region, labelled 1, for each of `count` images or volumes that were stacked."""
        lines = shape[0] * shape[1]
        runs = torch.arange(0, shape.numel() + 1, shape[2], device=device).unfold(0, 2, 1)
        bounds = torch.arange(0, lines + 1, lines // count, device=device)
        return cls(bounds.new_ones(count), runs, bounds, shape)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def numbers(self) -> Tensor:
        """The number of each pixel's region, from 1. It is 0 outside them."""
        return painted(self.runs, self.bounds, self.shape)

    def sizes(self) -> Tensor:
        return pad(self.runs.diff()[:, 0].cumsum(0), (1, 0))[self.bounds].diff()

    def sample(self, count: int) -> Tensor:
        """About `count` places in the flattened stack, spread evenly over the regions' pixels."""
        ends = self.runs.diff()[:, 0].cumsum(0)
        places = scattered(int(ends[-1]) if len(ends) else 0, count, ends.device)
        runs = torch.searchsorted(ends, places, right=True)
        return self.runs[runs, 1] - (ends[runs] - places)


def _where(mask: Tensor) -> Tensor:
    """The flat indices of the True values. NumPy finds them five times as fast as PyTorch."""
    return torch.from_numpy(np.flatnonzero(mask.numpy())) if mask.is_cpu else mask.flatten().nonzero()[:, 0]


def interior(numbers: Tensor) -> Tensor:
    """True where a pixel's eight neighbours in the slice all have its number."""
    beside, below = numbers[..., 1:] == numbers[..., :-1], numbers[:, 1:, 1:-1] == numbers[:, :-1, 1:-1]
    return _framed(_all_along(_all_along(beside, 2, 2), 1, 3) & _all_along(below, 1, 2), numbers.shape)


def eroded(mask: Tensor) -> Tensor:
    return _framed(_all_along(_all_along(mask, 2, 3), 1, 3), mask.shape)


def _framed(inner: Tensor, shape: torch.Size) -> Tensor:
    mask = inner.new_zeros(shape)
    mask[:, 1:-1, 1:-1] = inner
    return mask


def _all_along(mask: Tensor, axis: int, length: int) -> Tensor:
    """Whether each stretch of this length is all True."""
    count = max(mask.shape[axis] - length + 1, 0)
    return reduce(and_, (mask.narrow(axis, shift if count else 0, count) for shift in range(length)))
