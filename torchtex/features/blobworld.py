"""Polarity, anisotropy and contrast at the scale where polarity settles (Carson et al., 2002)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_positive
from torchtex._graphs import graphed
from torchtex._kernels.votes import TINY
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single
from torchtex.features.filtering import gaussian_blur, gaussian_radius
from torchtex.features.second_moment import central_gradient, second_moments
from torchtex.features.tiling import in_strips

SIGMAS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5)
_DIRECTIONS = 16  # a power of two
_STEP = math.pi / _DIRECTIONS


def blobworld_features(batch: Tensor, sigmas: Sequence[float] = SIGMAS, tolerance: float = 0.02) -> Tensor:
    """`(B, C * 3, H, W)`: anisotropy x contrast, polarity x contrast, and contrast, at the selected scale.

    The first two are weighted by contrast, as in the paper, since they mean nothing where it is low.
    """

    def describe(strip: Tensor) -> Tensor:
        _, polarity, trace, gap = _at_selected_scale(strip, sigmas, tolerance)
        contrast = 2 * trace / (trace + TINY).sqrt()
        anisotropy = 2 * gap / (trace + gap + TINY)  # 1 − λ₂ / λ₁
        features = torch.stack([anisotropy * contrast, polarity * contrast, contrast], dim=2)
        return features.flatten(1, 2).to(batch.dtype)

    check_images(batch)
    return in_strips(describe, batch, _checked_radius(sigmas, tolerance), cost=2)


def polarity_scale(batch: Tensor, sigmas: Sequence[float] = SIGMAS, tolerance: float = 0.02) -> Tensor:
    """`(B, C, H, W)`: the first of `sigmas` after which smoothed polarity moves by under `tolerance`."""
    check_images(batch)
    radius = _checked_radius(sigmas, tolerance)
    scales = in_strips(
        lambda strip: _at_selected_scale(strip, sigmas, tolerance)[0], batch.detach(), radius, cost=5
    )
    return scales.to(batch.dtype)


class _Polarity:
    """|E₊ − E₋| / (E₊ + E₋): how far the gradients under a Gaussian agree in sign along a direction.

    E₊ + E₋ is no filter, since each window has its own direction. But that direction is a mix of the two
    nearest of a fixed few, whose sums are filters; mixing those alike is right to within a few per cent.
    """

    def __init__(self, across: Tensor, down: Tensor) -> None:
        self.across, self.down = across, down
        angles = _STEP * torch.arange(_DIRECTIONS, dtype=across.dtype, device=across.device)[:, None, None]
        self.slopes = (
            (across[:, :, None] * angles.cos() + down[:, :, None] * angles.sin()).abs().flatten(1, 2)
        )

    def along(self, direction: Tensor, sigma: float) -> Tensor:
        across, down = gaussian_blur(self.across, sigma), gaussian_blur(self.down, sigma)
        sums = gaussian_blur(self.slopes, sigma).unflatten(1, (across.shape[1], _DIRECTIONS))
        below = (direction / _STEP).floor()
        index = below.nan_to_num().long()
        first, second = sums.gather(2, torch.stack([index, index + 1], dim=2) & (_DIRECTIONS - 1)).unbind(2)
        past = direction - below * _STEP
        total = (first * (_STEP - past).sin() + second * past.sin()) / math.sin(_STEP)
        return (across * direction.cos() + down * direction.sin()).abs() / (total + TINY**0.5)


def _at_selected_scale(batch: Tensor, sigmas: Sequence[float], tolerance: float) -> list[Tensor]:
    """σ, polarity, λ₁ + λ₂ and λ₁ − λ₂."""
    across, down = central_gradient(at_least_single(batch))
    polarity = _Polarity(across, down)
    chosen: list[Tensor] = []
    coarser = None
    for sigma in sorted(sigmas, reverse=True):  # so that the finest settled scale has the last word
        trace, gap, direction = second_moments(across, down, sigma)
        agreement = polarity.along(direction, sigma)
        smoothed = gaussian_blur(agreement.detach(), 2 * sigma)
        here = [sigma + 0 * smoothed, agreement, trace, gap]  # NaN stays NaN
        if coarser is not None:
            settled = (smoothed - coarser).abs() < tolerance
            here = [new.where(settled, old) for new, old in zip(here, chosen, strict=True)]
        chosen, coarser = here, smoothed
    return chosen


def _checked_radius(sigmas: Sequence[float], tolerance: float) -> int:
    check_scales(sigmas, "sigmas")
    check_positive(tolerance, "tolerance")
    return 1 + gaussian_radius(max(sigmas)) + gaussian_radius(2 * max(sigmas))


class Blobworld(Descriptor):
    """The three `blobworld_features` of each channel."""

    def __init__(self, sigmas: Sequence[float] = SIGMAS, tolerance: float = 0.02) -> None:
        super().__init__()
        self.radius = _checked_radius(sigmas, tolerance)
        self.sigmas, self.tolerance = tuple(sigmas), tolerance

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return blobworld_features(batch, self.sigmas, self.tolerance)


class PolarityScale(Blobworld):
    """The σ that Blobworld selects for each channel, in pixels. It has no gradient."""

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return polarity_scale(batch, self.sigmas, self.tolerance)
