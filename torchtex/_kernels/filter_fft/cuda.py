"""FFT filters on a GPU: the reference's cuFFT calls, on a few kernels at a time to bound their memory."""

import torch
from torch import Tensor

from torchtex._kernels.filter_fft import correlate_tiles, reach_of_missing

_LEAST_SAMPLES = 1 << 24  # responses at a time, below which launches cost more than the work


def filter_fft(images: Tensor, kernels: Tensor, group: int, order: float, result: Tensor) -> None:
    known, missing = images.nan_to_num(0, 0, 0), reach_of_missing(images, kernels)
    groups = max(max(result.numel() // 4, _LEAST_SAMPLES) // (images.numel() * group), 1)
    for some, part in zip(kernels.split(groups * group), result.split(groups, dim=1), strict=True):
        torch.add(correlate_tiles(known, some, group, order), missing, out=part)
