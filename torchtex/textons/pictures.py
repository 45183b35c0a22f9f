"""Textons as pictures (Leung and Malik, 2001)."""

import torch
from torch import Tensor

from torchtex._checks import check_float, check_same_device
from torchtex._precision import where_double_works


def texton_pictures(kernels: Tensor, centres: Tensor) -> Tensor:
    """`(K, h, w)`: the faintest patch to which `(D, h, w)` kernels give each `(K, D)` centre."""
    check_float(kernels, "kernels", "D, h, w")
    check_float(centres, "centres", "K, D")
    check_same_device(kernels=kernels, centres=centres)
    if centres.shape[1] != len(kernels):
        raise ValueError(f"centres must have shape (K, {len(kernels)}), got {tuple(centres.shape)}")
    filters, points = (where_double_works(t.detach()).double() for t in (kernels.flatten(1), centres))
    return (points @ torch.linalg.pinv(filters, rtol=1e-3).T).unflatten(1, kernels.shape[1:]).to(centres)
