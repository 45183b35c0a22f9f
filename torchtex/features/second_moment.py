"""Gradients, and the eigensystem of their second-moment matrix."""

import torch
from torch import Tensor

from torchtex.features.filtering import gaussian_blur, reflect_pad

# Keeps roots and ratios, and their derivatives, finite where the image is flat.
TINY = 1e-12


def central_gradient(batch: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes rightwards and downwards, each `(B, C, H, W)`."""
    padded = reflect_pad(batch, 1)
    across = padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]
    down = padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]
    return across / 2, down / 2


def second_moments(across: Tensor, down: Tensor, sigma: float) -> tuple[Tensor, Tensor, Tensor]:
    """λ₁ + λ₂, λ₁ − λ₂, and the direction of λ₁ in [−π/2, π/2], of gradients under a Gaussian."""
    xx, yy = across * across, down * down
    trace, cos, sin = (gaussian_blur(moment, sigma) for moment in (xx + yy, xx - yy, 2 * across * down))
    squared = cos * cos + sin * sin
    isotropic = squared < TINY**2
    gap = squared.masked_fill(isotropic, 1).sqrt().masked_fill(isotropic, 0)
    return trace, gap, torch.atan2(sin, cos.masked_fill(isotropic, 1)) / 2
