"""Half-disc gradients (Martin, Fowlkes and Malik, 2004; Haddad, 2007, section 4.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer, check_labels
from torchtex._kernels.half_disc import half_disc_chi2
from torchtex._modes import holds_values
from torchtex.features.descriptor import Descriptor, at_least_single, check_unit_range

MOST_BINS, WIDEST_RADIUS, MOST_ORIENTATIONS = 65_536, 128, 32


def half_disc_gradient(
    codes: Tensor, bins: int, radius: int | Sequence[int] = 10, orientations: int = 8
) -> Tensor:
    """Codes `(B, H, W)` below `bins` to χ² between the halves of a disc: `(B, radii * orientations, H, W)`.

    Orientation k compares along (cos θ, sin θ), with θ = kπ / `orientations`, x to the right and y down.
    """
    check_labels(codes, "codes")
    radii = checked_radii(bins, radius, orientations)
    if 0 in codes.shape[1:]:
        raise ValueError(f"codes must have at least one pixel, got shape {tuple(codes.shape)}")
    codes = codes.long()
    if holds_values(codes) and codes.numel():
        low, high = torch.stack(codes.aminmax()).tolist()
        if low < 0 or high >= bins:
            raise ValueError(f"codes must be from 0 to {bins - 1} for {bins} bins, got {low} to {high}")
    gradients = [half_disc_chi2(codes, bins, each, orientations) for each in radii]
    return gradients[0] if len(radii) == 1 else torch.cat(gradients, 1)


def checked_radii(bins: int, radius: int | Sequence[int], orientations: int) -> list[int]:
    check_integer(bins, "bins", 1, MOST_BINS)
    check_integer(orientations, "orientations", 1, MOST_ORIENTATIONS)
    radii = list(radius) if isinstance(radius, Sequence) else [radius]
    if not radii:
        raise ValueError(f"radius must be an integer or a list of one or more, got {radius!r}")
    for each in radii:
        check_integer(each, "radius", 1, WIDEST_RADIUS)
    return radii


def regular_bins(values: Tensor, bins: int) -> Tensor:
    """Which of `bins` equal parts of [0, 1] holds each value. NaN gets code 0."""
    return (at_least_single(values.detach()) * bins).nan_to_num(0).clamp(0, bins - 1).long()


class HalfDiscGradient(Descriptor):
    """The gradients of each channel's regular bins over [0, 1]: `(B, C * radii * orientations, H, W)`."""

    def __init__(self, bins: int = 32, radius: int | Sequence[int] = 10, orientations: int = 8) -> None:
        super().__init__()
        self.bins, self.orientations = bins, orientations
        self.radii = checked_radii(bins, radius, orientations)
        self.radius = max(self.radii)

    def describe(self, batch: Tensor) -> Tensor:
        check_images(batch)
        check_unit_range(batch, "the bins divide that range, so divide by the white level")
        codes = regular_bins(batch, self.bins).flatten(0, 1)
        gradients = half_disc_gradient(codes, self.bins, self.radii, self.orientations)
        return gradients.unflatten(0, batch.shape[:2]).flatten(1, 2).to(batch.dtype)
