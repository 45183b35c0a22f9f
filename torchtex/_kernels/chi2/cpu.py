"""χ² in Numba: a block of histograms meets every model while it is in cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.chi2 import LEAST
from torchtex._kernels.cpu import run_parallel, strict_jit

BLOCK = 512


def chi2_distance(histograms: Tensor, models: Tensor, distances: Tensor) -> Any:
    if histograms.dtype != torch.float32:
        return NotImplemented
    blocks = len(histograms) * -(-histograms.shape[2] // BLOCK)
    arrays = histograms.numpy(), models.numpy(), distances.numpy()
    run_parallel(_compare, blocks, *arrays, item_cost=BLOCK * models.numel())


@strict_jit
def _compare(
    histograms: np.ndarray, models: np.ndarray, distances: np.ndarray, start: int, stop: int
) -> None:
    _, bins, pixels = histograms.shape
    blocks, least, half = -(-pixels // BLOCK), np.float32(LEAST), np.float32(0.5)
    sums = np.empty((len(models), BLOCK), np.float32)
    for item in range(start, stop):
        image, first = item // blocks, item % blocks * BLOCK
        count = min(BLOCK, pixels - first)
        sums[:] = 0
        for k in range(bins):
            shares = histograms[image, k, first:]
            for c in range(len(models)):
                model = models[c, k]
                for i in range(count):
                    gap, total = shares[i] - model, shares[i] + model
                    sums[c, i] += gap * gap / (least if total < least else total)
        for c in range(len(models)):
            for i in range(count):
                distances[image, c, np.uintp(first + i)] = half * sums[c, i]
