"""The orientation tag of TIFF and EXIF."""

from typing import NamedTuple, Self

import numpy as np


class Orientation(NamedTuple):
    """How stored pixels are set upright: transposed first, then flipped."""

    transposed: bool
    flips: tuple[int, ...]
    tag: int

    @classmethod
    def from_tag(cls, tag: object) -> Self:
        turns = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
        number = next((number for number in range(2, 9) if number == tag), 1)
        return cls(number > 4, turns.get(number, ()), number)

    def size(self, rows: int, columns: int) -> tuple[int, int]:
        return (columns, rows) if self.transposed else (rows, columns)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.flip(pixels.swapaxes(0, 1) if self.transposed else pixels, self.flips)

    def stored(self, window: tuple[slice, slice], size: tuple[int, int]) -> tuple[slice, slice]:
        """Where a window of the upright image, of this `size`, lies in the file."""
        rows, columns = (
            slice(side - span.stop, side - span.start) if axis in self.flips else span
            for axis, (span, side) in enumerate(zip(window, size, strict=True))
        )
        return (columns, rows) if self.transposed else (rows, columns)
