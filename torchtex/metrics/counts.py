"""What every score is made of: per-image counts that add up."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np


def setting() -> Any:
    """Marks a field that is not summed, and must be the same on both sides of a sum."""
    return field(metadata={"setting": True})


@dataclass(frozen=True, eq=False)
class Counts:
    """`a + b` and `sum(counts)` give the counts of the images together."""

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        sums = {}
        for entry in fields(self):
            mine, theirs = getattr(self, entry.name), getattr(other, entry.name)
            if not entry.metadata.get("setting"):
                sums[entry.name] = mine + theirs
            elif not np.array_equal(mine, theirs):
                raise ValueError(f"cannot add counts that differ in {entry.name}: {mine} and {theirs}")
        return replace(self, **sums)

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented


def ratio(part: Any, whole: Any, empty: float = np.nan) -> Any:
    """`part / whole`, or `empty` where `whole` is zero. Scalars give a float."""
    part, whole = np.broadcast_arrays(part, whole)
    result = np.divide(part, whole, out=np.full(whole.shape, float(empty)), where=whole != 0)
    return result if result.ndim else float(result)
