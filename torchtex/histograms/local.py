"""Histograms of the codes in a window around each pixel (Haddad, 2007, section 2.2.3)."""

import torch
from torch import Tensor

from torchtex._checks import check_integer, check_labels
from torchtex._kernels.window import window_histogram
from torchtex._modes import holds_values

MOST_BINS = 65_536


def local_histogram(codes: Tensor, bins: int, window: int) -> Tensor:
    """Codes `(B, H, W)` to the float32 share `(B, bins, H, W)` of each code in each pixel's window.

    Codes have no gradient; `soft_local_histogram` has one.
    """
    check_integer(bins, "bins", 1, MOST_BINS)
    check_integer(window, "window", 1, 2**31 - 1)
    return window_histogram(checked_codes(codes, bins), bins, window)


def global_histogram(codes: Tensor, bins: int) -> Tensor:
    """Codes `(B, H, W)` to the float32 share `(B, bins)` of each code in each image."""
    check_integer(bins, "bins", 1, MOST_BINS)
    codes = checked_codes(codes, bins).flatten(1)
    if codes.is_cpu and len(codes) == 1 and holds_values(codes):
        return codes[0].bincount(minlength=bins)[None].float() / codes.shape[1]
    counts = codes.new_zeros(codes.shape[0], bins).scatter_add_(1, codes, codes.new_ones(1).expand_as(codes))
    return counts.float() / codes.shape[1]


def checked_codes(codes: Tensor, bins: int) -> Tensor:
    check_labels(codes, "codes")
    codes = codes.long()
    if not codes.numel() or not holds_values(codes):
        return codes
    low, high = codes.aminmax()
    rule = f"codes must be from 0 to {bins - 1}"
    if not codes.is_cpu:  # reading the range would stall the GPU, so it checks for itself, as in `one_hot`
        torch._assert_async((low >= 0) & (high < bins), rule)
    elif low < 0 or high >= bins:
        raise ValueError(f"{rule}, got {int(low)} to {int(high)}")
    return codes
