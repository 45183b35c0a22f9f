"""From broad responses to lines one pixel wide (Martin, Fowlkes and Malik, 2004; Haddad, 2007, 4.2)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._checks import check_float, check_integer, check_same_device
from torchtex._graphs import constant
from torchtex.boundaries.half_disc import WIDEST_RADIUS
from torchtex.features.bank import turned_axes
from torchtex.features.filtering import apply_filters, gaussian_blur, gaussian_radius
from torchtex.features.tiling import in_strips

RIDGE_SIGMA = 1.5


def fit_parabolas(responses: Tensor, radius: int) -> Tensor:
    """Replace each of `(B, orientations, H, W)` by the parabola that fits it across the boundary.

    The least-squares fit weighs an ellipse that fades out `radius` across and a quarter as far along.
    """
    check_float(responses, "responses", "B, orientations, H, W")
    check_integer(radius, "radius", 1, WIDEST_RADIUS)
    kernels = constant(_parabola_kernels, responses, radius, responses.shape[1]).to(responses.dtype)
    fitted = torch.empty_like(responses)
    for index, kernel in enumerate(kernels):
        fitted[:, index, None] = apply_filters(responses[:, index, None], kernel[None])
    return fitted


def _parabola_kernels(radius: int, orientations: int, device: torch.device) -> Tensor:
    across, along = turned_axes(2 * radius + 1, orientations)
    inside = (1 - (across / (radius + 1)) ** 2 - (along / (radius / 4 + 1)) ** 2).relu()
    area, second, fourth = ((inside * across**power).sum((1, 2), keepdim=True) for power in (0, 2, 4))
    return (inside * (fourth - second * across**2) / (area * fourth - second**2)).float().to(device)


def ridge_normals(strength: Tensor, sigma: float = RIDGE_SIGMA) -> Tensor:
    """The angle along which `(B, H, W)` strengths curve the most, down on a crest or up on its flanks."""
    at = _shifts(gaussian_blur(strength[:, None], sigma)[:, 0])
    xx, yy = at(0, 1) + at(0, -1) - 2 * at(0, 0), at(1, 0) + at(-1, 0) - 2 * at(0, 0)
    xy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4
    sign = (xx + yy).sign()
    return torch.atan2(2 * xy * sign, (xx - yy) * sign) / 2


def suppress_non_maxima(strength: Tensor, normals: Tensor | None = None) -> Tensor:
    """Zero the `(B, H, W)` strengths that do not peak along their `normals` (Canny, 1986).

    Normals are angles from x (right) towards y (down), by default across the strengths' own ridges.
    Of two equal pixels, the upper or left one stays.
    """
    check_float(strength, "strength", "B, H, W")
    if normals is None:
        return in_strips(_along_ridges, strength[:, None], gaussian_radius(RIDGE_SIGMA) + 1)
    check_float(normals, "normals", "B, H, W")
    if normals.shape != strength.shape:
        raise ValueError(f"normals must have shape {tuple(strength.shape)}, got {tuple(normals.shape)}")
    check_same_device(strength=strength, normals=normals)
    return _peaks(strength, normals)


def _along_ridges(strength: Tensor) -> Tensor:
    return _peaks(strength[:, 0], ridge_normals(strength[:, 0]))


def _peaks(strength: Tensor, normals: Tensor) -> Tensor:
    at, x, y = _shifts(strength), normals.cos().to(strength.dtype), normals.sin().to(strength.dtype)
    steep, falling = y.abs() > x.abs(), x * y > 0
    main, side = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())

    def neighbour(step: int) -> Tensor:
        """The strength one pixel away along the normal, interpolated."""
        aside = (
            at(0, step).where(falling, at(0, -step)).where(steep, at(step, 0).where(falling, at(-step, 0)))
        )
        diagonal = at(step, step).where(falling, at(step, -step).where(steep, at(-step, step)))
        ahead = at(step, 0).where(steep, at(0, step))
        return strength.lerp(aside, side).lerp_(ahead.lerp_(diagonal, side), main)

    return strength * ((strength > neighbour(-1)) & (strength >= neighbour(1)))


def _shifts(maps: Tensor) -> Callable[[int, int], Tensor]:
    """A function from a step down and a step right, each -1 to 1, to the `(B, H, W)` values there."""
    height, width = maps.shape[1:]
    padded = pad(maps[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    return lambda y, x: padded[:, 1 + y : 1 + y + height, 1 + x : 1 + x + width]
