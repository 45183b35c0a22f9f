"""Dividing values into the grey levels that co-occurrence counts."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_integer

SAMPLE = 1024  # values enough to tell where the bulk of an image lies
TAIL = 0.05  # the share on each side that is not the bulk: glints, clouds and hot pixels
NARROW = 1 / 16  # of the range: all that 12 bits fill of 16
FEWEST_LEVELS = 4
_GOLDEN = (math.sqrt(5) - 1) / 2


def grey_levels(values: Tensor, levels: int, value_range: Sequence[float] | None) -> Tensor:
    """int32 levels that divide the range, by default [0, 1], evenly. NaN gives -1."""
    low, high = map(float, value_range or (0, 1))
    scaled = (values - low).mul_(levels) if low else values * levels
    if high - low != 1:  # last, and by a tensor, so that a whole number on the edge of a level is not rounded
        scaled /= values.new_full((), high - low)
    return scaled.clamp_(0, levels - 1).nan_to_num_(-1).int()


def check_levels(levels: int, value_range: Sequence[float] | None) -> None:
    check_integer(levels, "levels", 2, 65536)
    if value_range is not None and not (
        are_finite(value_range) and len(value_range) == 2 and value_range[0] < value_range[1]
    ):
        raise ValueError(f"value_range must be (low, high) with low < high, got {value_range!r}")


def are_finite(values: object) -> bool:
    if not isinstance(values, (list, tuple)) or not values:
        return False
    return all(isinstance(value, (int, float, Real)) and abs(float(value)) < math.inf for value in values)


def check_stored_range(value_range: Sequence[float], what: str) -> None:
    """A range for integers is in their own units."""
    if value_range[0] >= 0 and value_range[1] <= 1:
        raise ValueError(
            f"value_range must be in the units of {what}, as (200, 3200) would be, got {tuple(value_range)}, "
            "which is within [0, 1]"
        )


def check_not_flat(
    sample: Tensor,
    levels: int,
    value_range: Sequence[float] | None,
    name: str,
    stored: tuple[int, int] | None = None,
) -> None:
    """Refuse an image whose scale, not its texture, would put it in a level or two. `sample` is (bands, N).

    `stored` are the integers that became 0 and 1, where the caller knows them.
    """
    bands = sample.detach().cpu().double().numpy()
    if value_range is not None:
        known = bands[np.isfinite(bands)]
        if len(known) and 0 <= known.min() < known.max() <= 1 and (known % 1).any():
            raise ValueError(
                f"{name} would look flat: it lies within [0, 1], but value_range is {tuple(value_range)}; "
                "divide the range as the image was divided, which is by 65535 if read_image read 16 bits"
            )
        return
    narrow = [ends for band in bands if (ends := _narrow_bulk(band, levels, stored is not None))]
    if 2 * len(narrow) >= len(bands):
        black, white = stored or (0, 1)
        low, high = np.round(
            black + np.array([np.min(narrow), np.max(narrow)]) * (white - black), 4 * (not stored)
        )
        raise ValueError(
            f"{name} would look flat: most values lie from {low:g} to {high:g}, but the {levels} levels "
            f"divide {black} to {white}; pass value_range=(low, high), the same for all that you compare"
        )


def may_be_flat(levels: int, value_range: Sequence[float] | None) -> bool:
    """Whether `check_not_flat` is called for: with no range, or one that has all of [0, 1] in one level."""
    if value_range is None:
        return True
    low, high = map(float, value_range)
    first, last = (min(max((end - low) * levels // (high - low), 0), levels - 1) for end in (0, 0.999))
    return first == last


def _narrow_bulk(values: np.ndarray, levels: int, are_integers: bool) -> tuple[float, float] | None:
    """The ends of the bulk, if it is narrow because the values fill little of a wide integer type."""
    values = np.sort(values[(values != 0) & (values < 1)])  # without fill, saturation and NaN
    if not len(values):
        return None
    tail = int(TAIL * len(values))
    low, high = values[tail], values[-1 - tail]
    if not 0 < high - low <= min(NARROW, FEWEST_LEVELS / levels):
        return None
    if high - low > 1 / 256 and _are_multiples(values, 255):  # a dark picture, whose type tells its range
        return None
    return (low, high) if are_integers or _are_multiples(values, 65535) else None


def _are_multiples(values: np.ndarray, divisor: int) -> bool:
    """Of `1 / divisor`, to within float32's rounding."""
    return bool(abs(values - (values * divisor).round() / divisor).max() < 2**-22)


def scattered(total: int, count: int, device: torch.device) -> Tensor:
    """`count` indices below `total`, or all of them, spread evenly and in step with no width."""
    places = torch.arange(min(total, count), device=device)
    return places if total <= count else places * (int(total * _GOLDEN) | 1) % total
