"""SIFT-like histograms of gradient direction at several scales (Haddad, 2007, section 6.4)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer
from torchtex._graphs import constant, graphed
from torchtex._kernels import votes
from torchtex._modes import is_differentiated
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single, concatenate
from torchtex.features.filtering import gaussian_blur, gaussian_radius
from torchtex.features.second_moment import central_gradient, products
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
        moments = [gaussian_blur(products(*central_gradient(gaussian_blur(values, s))), s) for s in sigmas]
        stacked = concatenate([part.unflatten(1, (-1, 1, 3)).flatten(0, 1) for part in moments], 1)
        vote = votes.reference if is_differentiated(values) else votes.direction_votes
        means = vote(stacked, constant(_gains, values, tuple(sigmas), values.dtype), orientations, window)
        return means.unflatten(0, strip.shape[:2]).flatten(1, 3).to(batch.dtype)

    check_images(batch)
    return in_strips(describe, batch, _checked_radius(sigmas, orientations, window))


def _gains(sigmas: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.stack([torch.full((), sigma, dtype=dtype, device=device) for sigma in sigmas])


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
