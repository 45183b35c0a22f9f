"""Every primitive with arguments to try it on. Sizes are odd and cross the kernels' tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import torch

from torchtex._kernels import nearest, window


@dataclass
class Case:
    name: str
    reference: Callable
    label: str
    make: Callable
    tolerance: float = 1e-5

    def __str__(self):
        return f"{self.name}-{self.label}"

    @property
    def operator(self):
        return getattr(torch.ops.torchtex, self.name).default

    def kernel(self, backend):
        return getattr(import_module(f"{self.reference.__module__}_{backend}"), self.name)

    def arguments(self, device):
        torch.manual_seed(1)
        return tuple(a.to(device) if isinstance(a, torch.Tensor) else a for a in self.make())


def codes(bins, *shape):
    return torch.randint(bins, shape)


def histograms(*shape):
    sparse = torch.rand(shape) * (torch.rand(shape) < 0.7)
    return sparse / sparse.sum(-1, keepdim=True).clamp(min=1e-9)


def cases(name, reference, **makers):
    return [Case(name, reference, label, make) for label, make in makers.items()]


CASES = [
    *cases(
        "nearest_centre",
        nearest.reference,
        one_centre=lambda: (torch.randn(1, 1, 1, 1), torch.randn(1, 1)),
        ties=lambda: (codes(4, 1, 2, 9, 9).float(), codes(4, 70, 2).float()),
        far_from_zero=lambda: (torch.randn(1, 3, 15, 17) + 1e4, torch.randn(9, 3) + 1e4),
        deep=lambda: (torch.randn(1, 49, 7, 23), torch.randn(130, 49)),
        plain=lambda: (torch.randn(2, 16, 13, 31), torch.randn(64, 16)),
    ),
    *cases(
        "window_mean",
        window.mean_reference,
        one_pixel=lambda: (torch.randn(1, 1, 1, 1), 5, False),
        past_the_image=lambda: (torch.randn(1, 2, 5, 3), 20, True),
        even_transposed=lambda: (torch.randn(1, 2, 70, 9), 4, True),
        plain=lambda: (torch.randn(2, 2, 67, 21), 6, False),
    ),
    *cases(
        "window_histogram",
        window.histogram_reference,
        past_the_image=lambda: (codes(3, 1, 4, 6), 3, 101),
        plain=lambda: (codes(19, 2, 35, 67), 19, 6),
    ),
    *cases(
        "window_score",
        window.score_reference,
        one_pixel=lambda: (codes(2, 1, 1, 1), histograms(1, 1, 2), 3, None),
        window_of_one=lambda: (codes(5, 1, 3, 9), histograms(2, 1, 5), 1, None),
        wide=lambda: (codes(9, 1, 2, 530), histograms(2, 1, 9), 24, None),
        many_bins=lambda: (codes(300, 1, 5, 19), histograms(2, 1, 300), 5, None),
        embedded=lambda: (codes(20, 1, 66, 13), torch.rand(2, 2, 7), 8, torch.rand(20, 7)),
        plain=lambda: (codes(36, 2, 67, 66), histograms(2, 2, 36), 7, None),
    ),
]
