"""Sets of vectors to fit on."""

import math

import torch
from torch import Tensor

from torchtex._checks import check_float, check_integer
from torchtex._precision import where_double_works
from torchtex.features.descriptor import at_least_single

Seed = int | torch.Generator


def checked_points(points: Tensor) -> Tensor:
    """In at least single precision, and on a device that can sum them in double."""
    check_float(points, "points", "N, D")
    if 0 in points.shape:
        raise ValueError(f"points must not be empty, got shape {tuple(points.shape)}")
    points = at_least_single(where_double_works(points.detach()))
    if not math.isfinite(points.amax() - points.amin()):
        raise ValueError(f"points must be finite, got {points[~points.isfinite()][:1].tolist()}")
    return points


def as_generator(seed: Seed) -> torch.Generator:
    """Random numbers are drawn on the CPU, so a seed means the same on every device."""
    if isinstance(seed, torch.Generator):
        return seed
    check_integer(seed, "seed", 0, 2**63 - 1)
    return torch.Generator().manual_seed(int(seed))


def as_image(points: Tensor) -> Tensor:
    """`(N, D)` as one row of pixels `(1, D, 1, N)`, which the kernels take."""
    return points.T.contiguous()[None, :, None]
