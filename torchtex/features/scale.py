"""The scale of the pattern at each pixel, by Lindeberg's scale-normalised Hessian (Lindeberg, 1998)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_choice, check_images
from torchtex._graphs import graphed
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single
from torchtex.features.filtering import gaussian_blur, gaussian_radius, reflect_pad
from torchtex.features.tiling import in_strips

SIGMAS = tuple(2 ** (step / 3) for step in range(13))
_MEASURES = ("determinant", "trace")


def lindeberg_scale(batch: Tensor, sigmas: Sequence[float] = SIGMAS, measure: str = "determinant") -> Tensor:
    """For each channel, the one of `sigmas` at which σ⁴ det H, or |σ² trace H|, is largest: `(B, C, H, W)`.

    At the centre of a Gaussian blob, light or dark, that is the blob's own σ. A flat place gets the first.
    """
    check_images(batch)
    _check(sigmas, measure)

    def describe(strip: Tensor) -> Tensor:
        # Differences come before the blur, which they commute with: flat places then tie exactly.
        curvatures = _hessian(at_least_single(strip), measure)
        strongest = _strength(curvatures, sigmas[0], measure)
        chosen = torch.full_like(strongest, sigmas[0])
        for sigma in sigmas[1:]:
            strength = _strength(curvatures, sigma, measure)
            wins = (strength - strongest).sign_().relu_()  # several times as quick as a mask
            chosen, strongest = chosen.lerp(chosen.new_full((), sigma), wins), strongest.maximum(strength)
        return (chosen + 0 * strongest).to(batch.dtype)  # NaN stays NaN

    return in_strips(describe, batch.detach(), _radius(sigmas), cost=2)


def _hessian(batch: Tensor, measure: str) -> Tensor:
    padded = reflect_pad(batch, 1)
    across, down = padded.diff(dim=3), padded.diff(dim=2)
    xx, yy = across[:, :, 1:-1].diff(dim=3), down[..., 1:-1].diff(dim=2)
    if measure == "trace":
        return xx + yy
    slope = across[..., 1:] + across[..., :-1]
    return torch.cat([xx, yy, (slope[:, :, 2:] - slope[:, :, :-2]) / 4], dim=1)


def _strength(curvatures: Tensor, sigma: float, measure: str) -> Tensor:
    blurred = gaussian_blur(curvatures, sigma)
    if measure == "trace":
        return sigma**2 * blurred.abs()
    xx, yy, xy = blurred.chunk(3, dim=1)
    return (xx * yy).sub_(xy * xy).mul_(sigma**4)


def _check(sigmas: Sequence[float], measure: str) -> None:
    check_scales(sigmas, "sigmas")
    check_choice(measure, "measure", _MEASURES)


def _radius(sigmas: Sequence[float]) -> int:
    return gaussian_radius(max(sigmas)) + 1


class LindebergScale(Descriptor):
    """The selected σ of each channel, in pixels. It has no gradient."""

    def __init__(self, sigmas: Sequence[float] = SIGMAS, measure: str = "determinant") -> None:
        super().__init__()
        _check(sigmas, measure)
        self.sigmas, self.measure = tuple(sigmas), measure
        self.radius = _radius(sigmas)

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return lindeberg_scale(batch, self.sigmas, self.measure)
