"""Each pixel's vote for the direction of its gradients, averaged over a window."""

import math

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.window import mean_reference, window_mean
from torchtex._modes import is_differentiated

# Keeps roots and ratios, and their derivatives, finite where the image is flat.
TINY = 1e-12


def eigensystem(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """xx + yy, xx − yy and 2xy `(..., 3, H, W)` to λ₁ + λ₂, λ₁ − λ₂, and λ₁'s direction in [−π/2, π/2]."""
    trace, cos, sin = moments.unbind(-3)
    squared = cos * cos + sin * sin
    isotropic = squared < TINY**2
    gap = squared.masked_fill(isotropic, 1).sqrt().masked_fill(isotropic, 0)
    return trace, gap, torch.atan2(sin, cos.masked_fill(isotropic, 1)) / 2


def reference(moments: Tensor, gains: Tensor, bins: int, window: int) -> Tensor:
    """`(N, S, 3, H, W)` to `(N, S, bins, H, W)`: √λ₁ times `gains` `(S,)`, shared by the nearest bins."""
    trace, gap, direction = (part[:, :, None] for part in eigensystem(moments))
    largest = (trace + gap) / 2
    magnitude = gains[:, None, None, None] * largest * (largest + TINY).rsqrt()
    position = direction * (bins / math.pi)
    position = position - bins * (position / bins).floor()
    centres = torch.arange(bins, dtype=position.dtype, device=position.device)[:, None, None]
    # Distance round the half circle, by how far short it falls of the opposite bin.
    votes = (((position - centres).abs() - bins / 2).abs() + (1 - bins / 2)).relu() * magnitude
    mean = mean_reference if is_differentiated() else window_mean
    return mean(votes.flatten(1, 2), window, False).unflatten(1, votes.shape[1:3])


def empty_votes(moments: Tensor, gains: Tensor, bins: int, window: int) -> Tensor:
    return moments.new_empty(*moments.shape[:2], bins, *moments.shape[3:])


direction_votes = primitive("direction_votes", reference, empty_votes)
