"""χ² from stored histograms to a few models."""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive

LEAST = 1e-12  # keeps 0 / 0 out


def reference(histograms: Tensor, models: Tensor) -> Tensor:
    """`(B, K, N)` and `(C, K)` to `(B, C, N)`: ½ Σ (h - m)² / (h + m)."""
    terms = (
        ((histograms - m).square() / (histograms + m).clamp(min=LEAST)).sum(1) for m in models[..., None]
    )
    return torch.stack(list(terms), 1) / 2


def empty_distances(histograms: Tensor, models: Tensor) -> Tensor:
    return histograms.new_empty(histograms.shape[0], models.shape[0], histograms.shape[2])


chi2_distance = primitive("chi2_distance", reference, empty_distances)
