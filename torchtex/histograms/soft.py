"""Texton histograms with gradients, so that texture can be a feature or a loss."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer, check_positive
from torchtex._kernels import window as windows
from torchtex._modes import is_differentiated, is_traced
from torchtex._tiles import tiles
from torchtex.features.bank import FilterBank
from torchtex.features.descriptor import Descriptor, at_least_single
from torchtex.features.filtering import apply_filters, window_mean
from torchtex.features.ring_wedge import ring_wedge_kernels
from torchtex.features.tiling import in_tiles, tile_sides
from torchtex.textons.assignment import (
    SoftTextons,
    check_centres,
    soft_assign_textons,
    soft_shares,
    usual_gap,
)
from torchtex.textons.dictionary import MOST_TEXTONS
from torchtex.textons.points import as_generator

GAIN = 50  # brings the responses of an image in [0, 1] near one
SOFTNESS = 0.25  # the default temperature, in squared gaps between centres. Softer ones match less well


def soft_local_histogram(features: Tensor, centres: Tensor, window: int, temperature: float = 1.0) -> Tensor:
    """Vectors `(B, D, H, W)` to the mean `(B, K, H, W)` of `soft_assign_textons` over each window.

    The shares are not kept for the backward pass, so the result is the only tensor of its size.
    """
    check_centres(features, centres)
    check_integer(window, "window", 1, 2**31 - 1)
    check_positive(temperature, "temperature")
    lean = not (is_traced(features) or is_differentiated())
    histogram = _LeanHistogram.apply if lean else _plain_histogram
    return histogram(at_least_single(features), centres, window, temperature).to(features.dtype)


def soft_global_histogram(features: Tensor, centres: Tensor, temperature: float | None = None) -> Tensor:
    """Vectors `(B, D, H, W)` to the mean `(B, K)` of `soft_assign_textons` over each image.

    By default the temperature follows the spacing of the centres, so the features' units do not matter.
    """
    if temperature is not None:
        return soft_assign_textons(features, centres, temperature).mean((2, 3))
    check_centres(features, centres)
    gap = usual_gap(at_least_single(centres)).nan_to_num(posinf=1)
    return soft_shares(features, centres, SOFTNESS * gap.square()).mean((2, 3))


class TextonHistogram(Descriptor):
    """Images `(B, channels, H, W)` to soft texton histograms `(B, textons, H, W)`; filters and centres train.

    With `window=None` it gives one histogram an image, `(B, textons)`. The filters start as the ring/wedge
    bank and stay blind to flat light.
    """

    def __init__(
        self,
        textons: int = 32,
        window: int | None = 25,
        *,
        channels: int = 1,
        temperature: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_integer(textons, "textons", 1, MOST_TEXTONS)
        check_integer(channels, "channels")
        if window is not None:
            check_integer(window, "window")
        # The gain sits in the weights, so that an optimiser's usual step is small beside them.
        self.bank = FilterBank(GAIN * ring_wedge_kernels(), learnable=True)
        depth = channels * len(self.bank.kernels)
        centres = torch.randn(textons, depth, generator=as_generator(seed)) / channels**0.5
        self.textons = SoftTextons(centres, temperature)
        self.window, self.channels = window, channels
        self.radius = self.bank.radius + (window or 0) // 2

    def describe(self, batch: Tensor) -> Tensor:
        check_images(batch, channels=self.channels)
        kernels = at_least_single(self.bank.kernels)
        responses = apply_filters(at_least_single(batch), kernels - kernels.mean((1, 2), keepdim=True))
        # Compressed, the responses of faint and stark images both lie among the centres.
        features = responses * (1 + responses.square()).rsqrt().sqrt()
        centres, temperature = self.textons.centres, self.textons.temperature
        if self.window is None:
            return soft_global_histogram(features, centres, temperature).to(batch.dtype)
        return soft_local_histogram(features, centres, self.window, temperature).to(batch.dtype)


def _plain_histogram(features: Tensor, centres: Tensor, window: int, temperature: float) -> Tensor:
    return window_mean(soft_assign_textons(features, centres, temperature), window)


class _LeanHistogram(torch.autograd.Function):
    """`_plain_histogram` a piece at a time. The backward pass works each piece's shares out again."""

    @staticmethod
    def forward(context: Any, features: Tensor, centres: Tensor, window: int, temperature: float) -> Tensor:
        context.save_for_backward(features, centres)
        context.options = window, temperature
        plain = partial(_plain_histogram, centres=centres, window=window, temperature=temperature)
        return in_tiles(plain, features, _pixels_at_once(features, len(centres), window // 2), window // 2)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (features, centres), (window, temperature) = context.saved_tensors, context.options
        if torch.is_grad_enabled():  # a gradient of this gradient is wanted
            plain = partial(_plain_histogram, window=window, temperature=temperature)
            return *torch.func.vjp(plain, features, centres)[1](slope), None, None
        of_features, of_centres = torch.empty_like(features), torch.zeros_like(centres, dtype=features.dtype)
        # A whole window's margin, so that every window that reaches the piece is counted unclipped.
        shape, pixels = (len(slope), *slope.shape[2:]), _pixels_at_once(features, len(centres), window // 2)
        for tile in tiles(shape, tile_sides(shape, pixels, window), (0, window, window)):
            piece, padded, inner = ((images, slice(None), rows, columns) for images, rows, columns in tile)
            leaves = (
                features[piece].detach().requires_grad_(),
                centres.detach().to(of_centres).requires_grad_(),
            )
            of_shares = windows.window_mean(slope[padded], window, True)[inner]
            with torch.enable_grad():
                shares = soft_assign_textons(*leaves, temperature)
            of_features[piece], part = torch.autograd.grad(shares, leaves, of_shares)
            of_centres += part
        return of_features, of_centres, None, None


def _pixels_at_once(features: Tensor, bins: int, halo: int) -> int:
    """As many as have their shares in a CPU's cache, or in half a gigabyte of a GPU's memory."""
    return max((1 << 20 if features.is_cpu else 1 << 27) // bins, (8 * halo) ** 2, 1)
