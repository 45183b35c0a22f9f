"""Nearest centre: vectors to codes."""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive


def reference(features: Tensor, centres: Tensor) -> Tensor:
    """`(B, D, H, W)` and `(K, D)` to the `(B, H, W)` index of the nearest centre, the lowest of equals."""
    codes = empty_codes(features, centres).zero_()
    least = torch.full_like(codes, torch.inf, dtype=features.dtype)
    for index, centre in enumerate(centres):
        distance = (features - centre[:, None, None]).square().sum(1)
        nearer = distance < least
        codes, least = codes.masked_fill(nearer, index), distance.where(nearer, least)
    return codes


def empty_codes(features: Tensor, centres: Tensor) -> Tensor:
    return features.new_empty((features.shape[0], *features.shape[2:]), dtype=torch.int64)


nearest_centre = primitive("nearest_centre", reference, empty_codes)
