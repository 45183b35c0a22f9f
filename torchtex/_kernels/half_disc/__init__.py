"""χ² between the code histograms of the two halves of the disc around each pixel.

A pixel on the dividing line counts half on each side. So the halves of every orientation add up to the same
disc, and χ² = Σ (left − right)² / disc over the bins, divided by the disc's area. Codes reflect at the edge.
"""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import direct_reference
from torchtex._modes import holds_values


def disc_masks(radius: int, orientations: int) -> Tensor:
    """`(1 + orientations, side, side)` on the CPU: the disc, then its halves as +1 and −1."""
    x = torch.arange(-radius, radius + 1, dtype=torch.float64, device="cpu")
    angles = x.new_tensor([turn * torch.pi / orientations for turn in range(orientations)])
    ahead = x * angles.cos()[:, None, None] + x[:, None] * angles.sin()[:, None, None]
    disc = x**2 + x[:, None] ** 2 <= radius**2
    return torch.cat([disc[None], disc * (ahead.abs() > 1e-9) * ahead.sign()]).float()


def reference(codes: Tensor, bins: int, radius: int, orientations: int) -> Tensor:
    """`(B, H, W)` codes to `(B, orientations, H, W)`, one bin at a time."""
    masks = disc_masks(radius, orientations).to(codes.device)
    result = empty_gradients(codes, bins, radius, orientations).zero_()
    for code in codes.unique() if holds_values(codes) else range(bins):
        counts = direct_reference((codes == code).float(), masks).round_()
        result.addcdiv_(counts[:, 1:].square_(), counts[:, :1].clamp_(min=1))
    return result.div_(masks[0].sum())


def empty_gradients(codes: Tensor, bins: int, radius: int, orientations: int) -> Tensor:
    return codes.new_empty((codes.shape[0], orientations, *codes.shape[1:]), dtype=torch.float32)


half_disc_chi2 = primitive("half_disc_chi2", reference, empty_gradients)
