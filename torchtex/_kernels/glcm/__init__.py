"""Statistics of the co-occurrence of grey levels in the window around each pixel."""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import margins
from torchtex._kernels.glcm.formulas import STATISTICS, statistics_in
from torchtex._kernels.glcm.pairs import overlap, pair_totals
from torchtex._tiles import tiles

# Kernels keep a counter for each unordered pair of levels. The reference sorts, and takes any number.
COUNTED_LEVELS = 4096
# Kernels total powers of the levels about 0. With more levels than this, the fourth cancels too much.
CLUSTER_LEVELS = 256
# Kernels slide their sums in fixed point, so that no rounding builds up along the way.
ONE = 1 << 32
# The statistics that take more totals than the rest: third and fourth powers, or three more histograms.
OF_POWERS = {STATISTICS.index(name) for name in ("cluster_shade", "cluster_prominence")}
OF_HISTOGRAMS = {STATISTICS.index(name) for name in ("sum_entropy", "difference_entropy", "imc1", "imc2")}
# Those before this one take neither, and do not cancel in float32.
USUAL = STATISTICS.index("sum_entropy")

_statistics = statistics_in(torch)


def glcm_reference(
    grey: Tensor, window: int, levels: int, offsets: list[int], chosen: list[int], dtype: torch.dtype
) -> Tensor:
    """int32 levels `(N, H, W)`, -1 where missing, to `(N, chosen, H, W)`.

    `offsets` is down, across, down, ... `chosen` are indices into `STATISTICS`.
    """
    _, height, width = grey.shape
    result = empty_statistics(grey, window, levels, offsets, chosen, dtype)
    windows = F.pad(grey, margins(window, window), value=-1).unfold(1, window, 1).unfold(2, window, 1)
    steps = list(zip(offsets[::2], offsets[1::2], strict=True))
    pixels = max((1 << (20 if grey.is_cpu else 24)) // (window**2 * len(steps)), 1)
    for tile in tiles(grey.shape, (max(pixels // (height * width), 1), max(pixels // width, 1), pixels)):
        images, *place = tile.core
        result[images, :, *place] = _of_windows(windows[tile.core], levels, steps, chosen)
    return result


def _of_windows(windows: Tensor, levels: int, steps: list[tuple[int, int]], chosen: list[int]) -> Tensor:
    """`(N, H, W, window, window)` to `(N, chosen, H, W)`. Each direction of each window is one group."""
    shape = len(steps), *windows.shape[:3]
    numbers = torch.arange(math.prod(shape), device=windows.device).view(*shape, 1, 1)
    parts = []
    for own, step in zip(numbers, steps, strict=True):
        here, there = overlap(windows.shape[3:], step)
        parts.append(torch.broadcast_tensors(own, windows[..., *here], windows[..., *there]))  # type: ignore[index]
    groups, first, second = (
        torch.cat([each.flatten() for each in kind]) for kind in zip(*parts, strict=True)
    )
    histograms = not OF_HISTOGRAMS.isdisjoint(chosen)
    every = _statistics(*pair_totals(groups, first, second, numbers.numel(), levels, histograms=histograms).T)
    return torch.stack([every[index].view(shape) for index in chosen], 2).nanmean(0)


def kernels_take(levels: int, chosen: list[int], most_levels: int) -> bool:
    return levels <= (most_levels if OF_POWERS.isdisjoint(chosen) else CLUSTER_LEVELS)


@cache  # never dropped, since a CUDA graph may hold their addresses
def count_tables(window: int, levels: int, device: torch.device) -> tuple[Tensor, ...]:
    """In fixed point, n ln n and its growth at each count n, and 1 / (1 + d²) for each gap d of levels."""
    # A level is counted at both ends of a pair, and a window may take in a line before it lets one go.
    n = torch.arange(2 * window * (window + 2) + 2, dtype=torch.float64, device="cpu")
    d = torch.arange(levels, dtype=torch.float64, device="cpu")
    n_log_n, closeness = (n.xlogy(n) * ONE).round().long(), (ONE / (1 + d * d)).round().long()
    return n_log_n.to(device), n_log_n.diff().to(device), closeness.to(device)


def empty_statistics(
    grey: Tensor, window: int, levels: int, offsets: list[int], chosen: list[int], dtype: torch.dtype
) -> Tensor:
    return grey.new_empty((grey.shape[0], len(chosen), *grey.shape[1:]), dtype=dtype)


glcm_statistics = primitive("glcm_statistics", glcm_reference, empty_statistics)
