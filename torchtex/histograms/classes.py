"""The histograms that stand for a class (Haddad, 2007, section 6.1). Each kind is `(C, M, K)`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_float
from torchtex.textons.kmeans import kmeans
from torchtex.textons.points import Seed, as_generator


def one_histogram(codes: Sequence[Tensor], bins: int) -> Tensor:
    """The histogram of all of each class's codes."""
    counts = torch.stack([torch.bincount(members.flatten(), minlength=bins) for members in codes])
    return (counts / counts.sum(1, keepdim=True))[:, None]


def several_histograms(windows: Sequence[Tensor], count: int, *, seed: Seed = 0) -> Tensor:
    """The k-means centres of each class's `(N, K)` local histograms."""
    generator = as_generator(seed)
    return torch.stack([kmeans(members, count, seed=generator).clamp(min=0) for members in windows])


def border_histograms(histograms: Tensor, share: float = 0.7) -> Tensor:
    """What a window sees near a border: `share` of its own class's `(C, K)` histogram, the rest another's.

    Mixed with itself, a class keeps its pure histogram.
    """
    check_float(histograms, "histograms", "C, K")
    return share * histograms[:, None] + (1 - share) * histograms
