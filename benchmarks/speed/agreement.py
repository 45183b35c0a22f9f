"""Whether a peer did the same work."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Check(NamedTuple):
    """Two results agree if `error(ours, theirs)` is at most `tolerance`."""

    error: Callable[[Any, Any], float]
    tolerance: float


def close(tolerance: float = 1e-4, margin: int = 0) -> Check:
    """The mean difference over the mean magnitude. Peers treat a `margin` of the image in their own ways."""

    def error(ours: Any, theirs: Any) -> float:
        ours, theirs = _sampled(ours, theirs, margin)
        return float((ours - theirs).abs().mean() / ours.abs().mean().clamp(min=1e-30))

    return Check(error, tolerance)


def same(tolerance: float = 1e-3, margin: int = 0) -> Check:
    """The share of codes that differ, as rounding can make a few do."""
    return Check(lambda *results: float(torch.ne(*_sampled(*results, margin)).double().mean()), tolerance)


def as_good(loss: Callable[[Any], Any], tolerance: float) -> Check:
    """For methods that find different answers: by how much ours has the higher loss."""
    return Check(lambda ours, theirs: float(loss(ours) - loss(theirs)), tolerance)


def _sampled(ours: Any, theirs: Any, margin: int) -> tuple[Tensor, Tensor]:
    """Both in our shape. Of a large image, about 500 whole rows."""
    ours = torch.atleast_2d(torch.as_tensor(ours).detach())
    theirs = torch.as_tensor(theirs).detach().reshape(ours.shape)
    height, width = ours.shape[-2:]
    inner = ..., slice(margin, height - margin, height // 512 | 1), slice(margin, width - margin)
    return ours[inner].double(), theirs[inner].to(ours.device, torch.float64)
