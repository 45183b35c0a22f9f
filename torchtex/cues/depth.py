"""Means along the depth of a volume, whose slices come as a batch."""

import math

import torch
from torch import Tensor

REACH = 2.5  # sigmas, at which the Gaussian is cut
ALONE = 1e-6  # the weight of a slice among its own neighbours, which counts only if it has none


def depth_mean(slices: Tensor, sigma: float, wanted: slice = slice(None), *, others: bool = False) -> Tensor:
    """The Gaussian mean around each `wanted` slice of `(D, C, H, W)`, clipped at the ends of the volume.

    With `others`, a slice is left out of its own mean.
    """
    start, stop, _ = wanted.indices(len(slices))
    around = widened(slice(start, stop), depth_radius(sigma), len(slices))
    places = torch.arange(around.start, around.stop, device=slices.device)
    gaps = (torch.arange(start, stop, device=slices.device)[:, None] - places).abs()
    weights = (-0.5 * (gaps / sigma).square()).exp() * (gaps <= depth_radius(sigma))
    if others:
        weights = weights.where(gaps > 0, ALONE)
    weights = (weights / weights.sum(1, keepdim=True)).to(slices.dtype)
    return (weights @ slices[around].flatten(1)).unflatten(1, slices.shape[1:])


def depth_radius(sigma: float) -> int:
    return math.ceil(REACH * sigma)


def widened(span: slice, margin: int, length: int) -> slice:
    return slice(max(span.start - margin, 0), min(span.stop + margin, length))


def within(span: slice, outer: slice) -> slice:
    """`span`, counted from the start of `outer`."""
    return slice(span.start - outer.start, span.stop - outer.start)
