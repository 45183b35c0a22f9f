"""Polarity, anisotropy and contrast at the scale where polarity settles (Carson et al., 2002)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_positive
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single, in_strips
from torchtex.features.filtering import gaussian_blur, gaussian_radius
from torchtex.features.second_moment import TINY, central_gradient, second_moments

SIGMAS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5)
_DIRECTIONS = 8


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
    return in_strips(describe, batch, _checked_radius(sigmas, tolerance))


def polarity_scale(batch: Tensor, sigmas: Sequence[float] = SIGMAS, tolerance: float = 0.02) -> Tensor:
    """`(B, C, H, W)`: the first of `sigmas` after which smoothed polarity moves by under `tolerance`."""
    check_images(batch)
    radius = _checked_radius(sigmas, tolerance)
    scales = in_strips(lambda strip: _at_selected_scale(strip, sigmas, tolerance)[0], batch.detach(), radius)
    return scales.to(batch.dtype)


def polarity(across: Tensor, down: Tensor, direction: Tensor, sigma: float) -> Tensor:
    """|E₊ − E₋| / (E₊ + E₋): how far the gradients under a Gaussian agree in sign along `direction`."""
    agreed = gaussian_blur(across, sigma) * direction.cos() + gaussian_blur(down, sigma) * direction.sin()
    # E₊ + E₋ is no filter, since each window has its own direction. But that direction is a mix of the two
    # nearest of a fixed few, whose sums are filters; mixing those alike is right to about 1%.
    step = math.pi / _DIRECTIONS
    position = direction / step
    below = position.floor()
    index = below.nan_to_num().long() % _DIRECTIONS
    slopes = [across * math.cos(i * step) + down * math.sin(i * step) for i in range(_DIRECTIONS)]
    sums = gaussian_blur(torch.stack(slopes, dim=2).abs().flatten(1, 2), sigma).unflatten(
        1, (-1, _DIRECTIONS)
    )
    first, second = sums.gather(2, torch.stack([index, (index + 1) % _DIRECTIONS], dim=2)).unbind(2)
    past = (position - below) * step
    total = (first * (step - past).sin() + second * past.sin()) / math.sin(step)
    return agreed.abs() / (total + TINY**0.5)


def _at_selected_scale(batch: Tensor, sigmas: Sequence[float], tolerance: float) -> list[Tensor]:
    """σ, polarity, λ₁ + λ₂ and λ₁ − λ₂."""
    across, down = central_gradient(at_least_single(batch))
    chosen: list[Tensor] = []
    coarser = None
    for sigma in sorted(sigmas, reverse=True):  # so that the finest settled scale has the last word
        trace, gap, direction = second_moments(across, down, sigma)
        agreement = polarity(across, down, direction, sigma)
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

    def describe(self, batch: Tensor) -> Tensor:
        return blobworld_features(batch, self.sigmas, self.tolerance)


class PolarityScale(Blobworld):
    """The σ that Blobworld selects for each channel, in pixels. It has no gradient."""

    def describe(self, batch: Tensor) -> Tensor:
        return polarity_scale(batch, self.sigmas, self.tolerance)
