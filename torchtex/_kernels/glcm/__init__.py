"""Statistics of the co-occurrence of grey levels in the window around each pixel."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import margins
from torchtex._kernels.glcm.formulas import STATISTICS, statistics_in
from torchtex._kernels.glcm.pairs import overlap, pair_totals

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
    count, height, width = grey.shape
    result = empty_statistics(grey, window, levels, offsets, chosen, dtype)
    windows = F.pad(grey, margins(window, window), value=-1).unfold(1, window, 1).unfold(2, window, 1)
    pixels = max((1 << (20 if grey.is_cpu else 24)) // window**2, 1)
    rows = max(pixels // width, 1)
    for n in range(count):
        for y in range(0, height, rows):
            for x in range(0, width, pixels):
                some = windows[n, y : y + rows, x : x + pixels]
                steps = zip(offsets[::2], offsets[1::2], strict=True)
                each = [_one_direction(some, levels, step, chosen) for step in steps]
                result[n, :, y : y + rows, x : x + pixels] = torch.stack(each).nanmean(0)
    return result


def _one_direction(windows: Tensor, levels: int, step: tuple[int, int], chosen: list[int]) -> Tensor:
    """Of windows `(rows, columns, window, window)`. NaN for one with no pair."""
    here, there = overlap(windows.shape, (0, 0, *step))
    count = windows.shape[:2].numel()
    groups = torch.arange(count, device=windows.device).view(*windows.shape[:2], 1, 1)
    histograms = not OF_HISTOGRAMS.isdisjoint(chosen)
    totals = pair_totals(groups, windows[here], windows[there], count, levels, histograms=histograms)
    every = _statistics(*totals.T)
    return torch.stack([every[index] for index in chosen]).unflatten(1, windows.shape[:2])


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
