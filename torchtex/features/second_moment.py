"""Gradients, and the eigensystem of their second-moment matrix."""

import torch
from torch import Tensor

from torchtex._kernels.votes import eigensystem
from torchtex.features.filtering import gaussian_blur, reflect_pad


def central_gradient(batch: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes rightwards and downwards, each `(B, C, H, W)`."""
    padded = reflect_pad(batch, 1)
    across = padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]
    down = padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]
    return across / 2, down / 2


def products(across: Tensor, down: Tensor) -> Tensor:
    """`(B, C * 3, H, W)`: xx + yy, xx − yy and 2xy of each channel's gradients."""
    xx, yy = across * across, down * down
    return torch.stack([xx + yy, xx - yy, 2 * across * down], 2).flatten(1, 2)


def second_moments(across: Tensor, down: Tensor, sigma: float) -> tuple[Tensor, Tensor, Tensor]:
    """λ₁ + λ₂, λ₁ − λ₂, and the direction of λ₁ in [−π/2, π/2], of gradients under a Gaussian."""
    return eigensystem(gaussian_blur(products(across, down), sigma).unflatten(1, (-1, 3)))
