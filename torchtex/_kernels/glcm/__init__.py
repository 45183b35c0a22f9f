"""Statistics of the co-occurrence of grey levels in the window around each pixel."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import margins

# Kernels keep a counter for each unordered pair of levels. The reference sorts, and takes any number.
COUNTED_LEVELS = 4096
# Kernels slide their sums in fixed point, so that no rounding builds up along the way.
ONE = 1 << 32


def glcm_reference(grey: Tensor, window: int, levels: int, offsets: list[int], dtype: torch.dtype) -> Tensor:
    """int32 levels `(N, H, W)`, -1 where missing, to `(N, 5, H, W)`. `offsets` is down, across, down, ..."""
    count, height, width = grey.shape
    result = empty_statistics(grey, window, levels, offsets, dtype)
    windows = F.pad(grey, margins(window, window), value=-1).unfold(1, window, 1).unfold(2, window, 1)
    pixels = max((1 << (20 if grey.is_cpu else 24)) // window**2, 1)
    rows = max(pixels // width, 1)
    for n in range(count):
        for y in range(0, height, rows):
            for x in range(0, width, pixels):
                some = windows[n, y : y + rows, x : x + pixels]
                steps = zip(offsets[::2], offsets[1::2], strict=True)
                each = [_one_direction(some, levels, down, across, dtype) for down, across in steps]
                result[n, :, y : y + rows, x : x + pixels] = torch.stack(each).nanmean(0)
    return result


def _one_direction(windows: Tensor, levels: int, down: int, across: int, dtype: torch.dtype) -> Tensor:
    """Each feature is a mean over the window's pairs, given the share `p` of the matrix in a pair's cell."""
    tall, wide = windows.shape[-2] - abs(down), windows.shape[-1] - abs(across)
    first = windows[..., max(-down, 0) :, max(-across, 0) :][..., :tall, :wide].flatten(-2).long()
    second = windows[..., max(down, 0) :, max(across, 0) :][..., :tall, :wide].flatten(-2).long()
    pairs = (first.minimum(second) * levels + first.maximum(second)).clamp(min=-1).contiguous().sort().values
    low, high, present = (pairs // levels).to(dtype), (pairs % levels).to(dtype), pairs >= 0
    total = present.sum(-1, keepdim=True).to(dtype)
    alike = torch.searchsorted(pairs, pairs, right=True) - torch.searchsorted(pairs, pairs)
    p = alike.where(low == high, alike / 2) / total

    def mean(values: Tensor) -> Tensor:
        return values.where(present, 0).sum(-1, keepdim=True) / total

    squared, centre = (high - low) ** 2, mean(low + high) / 2
    contrast = mean(squared)
    correlation = (1 - contrast / mean((low - centre) ** 2 + (high - centre) ** 2)).where(contrast != 0, 1)
    return torch.stack([mean(p), mean(-p.log()), mean(1 / (1 + squared)), contrast, correlation])[..., 0]


@lru_cache(maxsize=16)
def count_tables(window: int, levels: int, device: torch.device) -> tuple[Tensor, ...]:
    """In fixed point, n ln n and its growth at each count n, and 1 / (1 + d²) for each gap d of levels."""
    n = torch.arange(window * (window + 2) + 2, dtype=torch.float64, device="cpu")
    d = torch.arange(levels, dtype=torch.float64, device="cpu")
    n_log_n, closeness = (n.xlogy(n) * ONE).round().long(), (ONE / (1 + d * d)).round().long()
    return n_log_n.to(device), n_log_n.diff().to(device), closeness.to(device)


def empty_statistics(
    grey: Tensor, window: int, levels: int, offsets: list[int], dtype: torch.dtype
) -> Tensor:
    return grey.new_empty((grey.shape[0], 5, *grey.shape[1:]), dtype=dtype)


glcm_statistics = primitive("glcm_statistics", glcm_reference, empty_statistics)
