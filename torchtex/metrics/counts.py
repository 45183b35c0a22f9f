"""What every score is made of: per-image counts that add up."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from torchtex._checks import check_integer

MAX_THRESHOLDS = 1000
# Marks a field that is not summed, and must be the same on both sides of a sum.
SETTING = {"setting": True}


@dataclass(frozen=True, eq=False)
class Counts:
    """`a + b` and `sum(counts)` give the counts of the images together."""

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        self.check_settings(other)
        names = [entry.name for entry in fields(self) if not entry.metadata]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented

    def check_settings(self, other: Self) -> None:
        for entry in fields(self):
            mine, theirs = getattr(self, entry.name), getattr(other, entry.name)
            if entry.metadata and not np.array_equal(mine, theirs):
                shown = " and ".join(np.array2string(np.array(v), threshold=6) for v in (mine, theirs))
                raise ValueError(f"cannot add counts that differ in {entry.name}: {shown}")


def ratio(part: Any, whole: Any, empty: float = np.nan) -> Any:
    """`part / whole`, or `empty` where `whole` is zero. Scalars give a float."""
    if np.isscalar(part) and np.isscalar(whole):
        return float(part / whole if whole else empty)  # type: ignore[operator, arg-type]
    part, whole = np.broadcast_arrays(part, whole)
    result = np.divide(part, whole, out=np.full(whole.shape, float(empty)), where=whole != 0)
    return result if result.ndim else float(result)


def layers(maps: Tensor | Iterable[Tensor]) -> Iterable[Tensor]:
    """The maps of a stack or an iterable. A lone `(H, W)` map is one layer."""
    return [maps] if getattr(maps, "ndim", 3) != 3 else maps  # type: ignore[list-item]


def threshold_values(count: int) -> np.ndarray:
    """k / (count + 1) for k from 1 to `count`."""
    check_integer(count, "thresholds", 1, MAX_THRESHOLDS)
    return np.arange(1, count + 1) / (count + 1)
