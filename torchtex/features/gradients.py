"""SIFT-like histograms of gradient direction at several scales (Haddad, 2007, section 6.4)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer
from torchtex._graphs import graphed
from torchtex._modes import is_differentiated
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single, concatenate
from torchtex.features.filtering import gaussian_blur, gaussian_radius, window_mean
from torchtex.features.second_moment import TINY, central_gradient, second_moments
from torchtex.features.tiling import in_strips

SIGMAS = (1.0, 2.0, 4.0)


def gradient_histograms(
    batch: Tensor, sigmas: Sequence[float] = SIGMAS, orientations: int = 8, window: int = 25
) -> Tensor:
    """`(B, C * sigmas * orientations, H, W)`: at each scale, the mean gradient of a window by direction.

    A pixel's direction and magnitude come from the larger eigenvalue of its second-moment matrix. The
    magnitude, times σ so that scales compare, is shared between the nearest two bins; these span 180°.
    """

    def describe(strip: Tensor) -> Tensor:
        values = at_least_single(strip)
        histograms = []
        for sigma in sigmas:
            trace, gap, direction = second_moments(*central_gradient(gaussian_blur(values, sigma)), sigma)
            largest = (trace + gap) / 2
            magnitude = sigma * largest * (largest + TINY).rsqrt()
            votes = _votes(direction[:, :, None], magnitude[:, :, None], orientations)
            histograms.append(window_mean(votes.flatten(1, 2), window).view_as(votes))
        return concatenate(histograms, 2).flatten(1, 2).to(batch.dtype)

    check_images(batch)
    return in_strips(describe, batch, _checked_radius(sigmas, orientations, window))


def _votes(direction: Tensor, magnitude: Tensor, bins: int) -> Tensor:
    """`(B, C, 1, H, W)` to `(B, C, bins, H, W)`: the magnitude, shared between the two nearest bins."""
    position = direction * (bins / math.pi)
    position = position - bins * (position / bins).floor()
    centres = torch.arange(bins, dtype=position.dtype, device=position.device)[:, None, None]
    # Distance round the half circle, by how far short it falls of the opposite bin.
    if is_differentiated(position):
        return (((position - centres).abs() - bins / 2).abs() + (1 - bins / 2)).relu() * magnitude
    return (position - centres).abs_().sub_(bins / 2).abs_().add_(1 - bins / 2).relu_().mul_(magnitude)


def _checked_radius(sigmas: Sequence[float], orientations: int, window: int) -> int:
    check_scales(sigmas, "sigmas")
    check_integer(orientations, "orientations", 2, 360)
    check_integer(window, "window")
    return 2 * gaussian_radius(max(sigmas)) + 1 + window // 2


class GradientHistograms(Descriptor):
    """`orientations` bins for each of `sigmas`, for each channel."""

    def __init__(self, sigmas: Sequence[float] = SIGMAS, orientations: int = 8, window: int = 25) -> None:
        super().__init__()
        self.radius = _checked_radius(sigmas, orientations, window)
        self.sigmas, self.orientations, self.window = tuple(sigmas), orientations, window

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return gradient_histograms(batch, self.sigmas, self.orientations, self.window)
