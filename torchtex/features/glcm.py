"""Grey-level co-occurrence features of the window around each pixel (Haralick et al., 1973)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_choice, check_images, check_integer, check_same_device
from torchtex._kernels.glcm import glcm_statistics
from torchtex._kernels.glcm.formulas import STATISTICS
from torchtex.features.descriptor import Descriptor, at_least_single, check_unit_range, holds_values
from torchtex.features.levels import (
    SAMPLE,
    are_finite,
    check_levels,
    check_not_flat,
    grey_levels,
    may_be_flat,
    scattered,
)

FEATURES = ("energy", "entropy", "homogeneity", "contrast", "correlation")
ANGLES = (0, 45, 90, 135)


def glcm_features(
    batch: Tensor,
    window: int = 17,
    levels: int = 32,
    distance: int = 1,
    *,
    angles: Sequence[float] = ANGLES,
    mask: Tensor | None = None,
    value_range: Sequence[float] | None = None,
    statistics: Sequence[str] = FEATURES,
    bands: Sequence[int] | None = None,
) -> Tensor:
    """`(B, C, H, W)` to `(B, C * 5, H, W)`: energy (Σp²), entropy, homogeneity, contrast and correlation.

    `statistics` names others: any column of `texture_table`, "mean", "cluster_shade" or "cluster_prominence".
    `bands` chooses channels, from 0. Each statistic is the mean over `angles`, in degrees from rightwards to
    downwards, of the symmetric pairs that lie wholly in the window. Entropies are in nats.
    The levels divide `value_range` evenly, and values beyond it take the nearest level; without one, images
    must lie in [0, 1]. An image that its scale would make look flat is refused.
    Pairs are left out if they touch a NaN, or a pixel where the boolean `mask` `(B, H, W)` is False.
    So are directions with no pair, and a window with no pair at all gives NaN.
    """
    return _features(batch, mask, window, levels, distance, angles, value_range, statistics, bands, True)


def _features(
    batch: Tensor,
    mask: Tensor | None,
    window: int,
    levels: int,
    distance: int,
    angles: Sequence[float],
    value_range: Sequence[float] | None,
    statistics: Sequence[str],
    bands: Sequence[int] | None,
    refuses_flat: bool,
) -> Tensor:
    check_images(batch)
    offsets, chosen = (
        _checked_offsets(window, levels, distance, angles, value_range),
        statistic_indices(statistics),
    )
    if bands is not None:
        _check_bands(bands, batch.shape[1] - 1)
        batch = torch.stack([batch[:, band] for band in bands], 1)
    values = at_least_single(batch.detach())
    if value_range is None:
        check_unit_range(values, "scale it, or pass value_range=(low, high)")
    if mask is not None:
        values = values.where(_checked_mask(mask, batch), torch.nan)
    if refuses_flat and holds_values(values) and may_be_flat(levels, value_range):
        check_not_flat(_sample(values), levels, value_range, "batch")
    grey = grey_levels(values, levels, value_range)
    count, channels, height, width = batch.shape
    features = glcm_statistics(grey.flatten(0, 1), window, levels, offsets, chosen, values.dtype)
    # Contrast outgrows float16 from 257 levels up, so half precision gives float32.
    return features.view(count, channels * len(chosen), height, width)


def _sample(batch: Tensor) -> Tensor:
    count, _, height, width = batch.shape
    places = scattered(count * height * width, SAMPLE, batch.device)
    return batch[places // (height * width), :, places // width % height, places % width].T


def _check_bands(bands: Sequence[int], last: float) -> None:
    if not isinstance(bands, (list, tuple)) or not bands:
        raise ValueError(f"bands must be a list of channels, numbered from 0, got {bands!r}")
    for band in bands:
        check_integer(band, "each of bands", 0, last)


def _checked_offsets(
    window: int, levels: int, distance: int, angles: Sequence[float], value_range: Sequence[float] | None
) -> list[int]:
    """The steps down and across of each direction in turn, rounded as in scikit-image."""
    check_integer(window, "window", 2, 1023)
    check_levels(levels, value_range)
    check_integer(distance, "distance")
    if not are_finite(angles):
        raise ValueError(f"angles must be a list of degrees, got {angles!r}")
    steps = [distance * wave(math.radians(angle)) for angle in angles for wave in (math.sin, math.cos)]
    offsets = [math.floor(abs(step) + 0.5) * (1 if step > 0 else -1) for step in steps]
    if max(abs(offset) for offset in offsets) >= window:
        raise ValueError(f"distance must leave a pair in the window, got {distance} with window {window}")
    return offsets


def statistic_indices(statistics: Sequence[str]) -> list[int]:
    """Their places among the `STATISTICS`. "energy" is another name for "asm"."""
    if not isinstance(statistics, (list, tuple)) or not statistics:
        raise ValueError(f"statistics must be a list of names, got {statistics!r}")
    for name in statistics:
        check_choice(name, "each statistic", (*STATISTICS, "energy"))
    return [STATISTICS.index("asm" if name == "energy" else name) for name in statistics]


def _checked_mask(mask: Tensor, batch: Tensor) -> Tensor:
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
        kind = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(f"mask must be a boolean tensor that is True on the pixels to use, got {kind}")
    check_same_device(batch=batch, mask=mask)
    count, _, height, width = batch.shape
    if mask.shape not in ((count, height, width), (count, 1, height, width), (height, width)):
        raise ValueError(f"mask must have shape {(count, height, width)}, got {tuple(mask.shape)}")
    return mask[:, None] if mask.ndim == 3 else mask


class GLCM(Descriptor):
    """The `glcm_features` of each channel. They have no gradient.

    In evaluation mode it does not refuse an image that would look flat, since one tile of many may.
    """

    skips_missing = True

    def __init__(
        self,
        window: int = 17,
        levels: int = 32,
        distance: int = 1,
        angles: Sequence[float] = ANGLES,
        value_range: Sequence[float] | None = None,
        statistics: Sequence[str] = FEATURES,
        bands: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        _checked_offsets(window, levels, distance, angles, value_range)
        statistic_indices(statistics)
        if bands is not None:
            _check_bands(bands, math.inf)
        self.statistics, self.bands = tuple(statistics), bands and tuple(bands)
        self.window, self.levels, self.distance = window, levels, distance
        self.angles, self.value_range = tuple(angles), value_range and tuple(value_range)
        self.radius = window // 2

    def forward(self, batch: Tensor, mask: Tensor | None = None) -> Tensor:
        if isinstance(batch, Tensor) and batch.ndim == 3:
            return self.describe(batch[None], mask)[0]
        return self.describe(batch, mask)

    def describe(self, batch: Tensor, mask: Tensor | None = None) -> Tensor:
        pairs = self.window, self.levels, self.distance, self.angles, self.value_range
        return _features(batch, mask, *pairs, self.statistics, self.bands, self.training)

    def extra_repr(self) -> str:
        return f"window={self.window}, levels={self.levels}, distance={self.distance}, angles={self.angles}"
