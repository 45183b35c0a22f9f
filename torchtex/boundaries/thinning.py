"""From broad responses to lines one pixel wide (Martin, Fowlkes and Malik, 2004; Haddad, 2007, 4.2)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._checks import check_float, check_integer, check_same_device
from torchtex.boundaries.half_disc import WIDEST_RADIUS
from torchtex.features.bank import turned_axes
from torchtex.features.filtering import apply_filters, gaussian_blur


def fit_parabolas(responses: Tensor, radius: int) -> Tensor:
    """Replace each of `(B, orientations, H, W)` by the parabola that fits it across the boundary.

    The fit is by least squares, over an ellipse that reaches `radius` across and a quarter as far along.
    """
    check_float(responses, "responses", "B, orientations, H, W")
    check_integer(radius, "radius", 1, WIDEST_RADIUS)
    across, along = turned_axes(2 * radius + 1, responses.shape[1])
    inside = (across / radius) ** 2 + (along / max(radius / 4, 1.5)) ** 2 <= 1 + 1e-9
    area, second, fourth = ((inside * across**power).sum((1, 2), keepdim=True) for power in (0, 2, 4))
    kernels = (inside * (fourth - second * across**2) / (area * fourth - second**2)).to(responses)
    fitted = torch.empty_like(responses)
    for index, kernel in enumerate(kernels):
        fitted[:, index, None] = apply_filters(responses[:, index, None], kernel[None])
    return fitted


def ridge_normals(strength: Tensor, sigma: float = 2.0) -> Tensor:
    """The angle at which `(B, H, W)` strengths curve down the most."""
    smooth = pad(gaussian_blur(strength[:, None], sigma), (1, 1, 1, 1), "replicate")[:, 0]
    xx_less_yy = smooth[:, 1:-1, 2:] + smooth[:, 1:-1, :-2] - smooth[:, 2:, 1:-1] - smooth[:, :-2, 1:-1]
    twice_xy = (smooth[:, 2:, 2:] + smooth[:, :-2, :-2] - smooth[:, 2:, :-2] - smooth[:, :-2, 2:]) / 2
    return torch.atan2(-twice_xy, -xx_less_yy) / 2


def suppress_non_maxima(strength: Tensor, normals: Tensor | None = None) -> Tensor:
    """Zero the `(B, H, W)` strengths that do not peak along their `normals` (Canny, 1986).

    Normals are angles from x (right) towards y (down), by default across the strengths' own ridges.
    Of two equal pixels, the upper or left one stays.
    """
    check_float(strength, "strength", "B, H, W")
    normals = ridge_normals(strength) if normals is None else normals
    check_float(normals, "normals", "B, H, W")
    if normals.shape != strength.shape:
        raise ValueError(f"normals must have shape {tuple(strength.shape)}, got {tuple(normals.shape)}")
    check_same_device(strength=strength, normals=normals)
    height, width = strength.shape[1:]
    padded, slope = pad(strength[:, None], (1, 1, 1, 1), "replicate")[:, 0], normals.tan()
    steep, falling = slope.abs() > 1, slope > 0
    share = torch.minimum(slope.abs(), 1 / slope.abs())

    def at(y: int, x: int) -> Tensor:
        return padded[:, 1 + y : 1 + y + height, 1 + x : 1 + x + width]

    def neighbour(step: int) -> Tensor:
        straight = at(step, 0).where(steep, at(0, step))
        diagonal = at(step, step).where(falling, at(step, -step).where(steep, at(-step, step)))
        return straight.lerp_(diagonal, share.to(strength.dtype))

    return strength * ((strength > neighbour(-1)) & (strength >= neighbour(1)))
