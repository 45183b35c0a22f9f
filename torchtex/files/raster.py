"""An open image file: a header that costs no decoding, and pixels on request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from torchtex._intensities import intensities

MOST_VALUES = 1 << 32  # that are read at once

Window = tuple[slice, slice]


class Header(NamedTuple):
    sizes: tuple[tuple[int, int], ...]  # each page's rows and columns, upright
    bands: int
    layered: bool = False  # the file does not say whether its layers are bands, as taken here, or pages
    may_lack_data: bool = False
    geotags: tuple[tuple[Any, ...], ...] = ()  # as tifffile writes them
    stackable: bool = False  # `stack` would make pages of its bands

    @property
    def pixels(self) -> int:
        return sum(rows * columns for rows, columns in self.sizes)


class Decoded(NamedTuple):
    """Upright pixels `(H, W, C)` as stored, and what the file says of them."""

    pixels: np.ndarray
    alpha: np.ndarray | None = None  # (H, W, 1)
    palette: np.ndarray | None = None  # (N, 3) in 8 bits
    white_is_zero: bool = False
    missing: np.ndarray | None = None  # (H, W)
    lossy: str | None = None  # the name of its compression, if that alters values
    stretch: float = 1  # by which the decoder multiplied the stored values

    def floats(self) -> np.ndarray:
        """Float32 `(C, H, W)`. Integers are scaled to [0, 1] by their type's range; no data is NaN."""
        pixels = self.pixels
        if self.palette is not None:
            grey = (self.palette == self.palette[:, :1]).all()
            pixels = self.palette[:, : 1 if grey else 3][pixels[..., 0].astype(np.intp)]
        image = intensities(pixels.transpose(2, 0, 1))
        if self.white_is_zero:
            image = 1 - image
        if self.missing is not None:
            image[:, self.missing] = np.nan
        return image


class Orientation(NamedTuple):
    """How stored pixels are set upright: transposed first, then flipped."""

    transposed: bool
    flips: tuple[int, ...]

    @classmethod
    def from_tag(cls, tag: object) -> Self:
        turns = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
        return cls(tag in (5, 6, 7, 8), turns.get(tag, ()))  # type: ignore[call-overload]

    def size(self, rows: int, columns: int) -> tuple[int, int]:
        return (columns, rows) if self.transposed else (rows, columns)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.flip(pixels.swapaxes(0, 1) if self.transposed else pixels, self.flips)

    def stored(self, window: Window, size: tuple[int, int]) -> Window:
        """Where a window of the upright image, of this `size`, lies in the file."""
        rows, columns = (
            slice(side - span.stop, side - span.start) if axis in self.flips else span
            for axis, (span, side) in enumerate(zip(window, size, strict=True))
        )
        return (columns, rows) if self.transposed else (rows, columns)


class Raster:
    path: Path
    header: Header
    close: Callable[[], None]

    def read(self, page: int = 0, window: Window | None = None) -> Decoded:
        """A page, or a window that lies inside it."""
        rows, columns = window or (slice(0, side) for side in self.header.sizes[page])
        with reading(self.path):
            values = (rows.stop - rows.start) * (columns.stop - columns.start) * self.header.bands
            if values > MOST_VALUES:
                raise ValueError(f"its {values:,} values are past the limit of {MOST_VALUES:,} to read whole")
            return self._read(page, (rows, columns))

    def _read(self, page: int, window: Window) -> Decoded:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders raise all sorts on damaged files
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error
