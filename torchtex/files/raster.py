"""An open image file: a header that costs no decoding, and pixels on request."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from torchtex._tiles import Box, tiles
from torchtex.files.decoded import MOST_ANNOTATED, Decoded, is_coloured, luma
from torchtex.files.spacing import Spacing

MOST_PIXELS, MOST_SIDE, MOST_BANDS, MOST_PAGES = 1 << 35, 1 << 20, 4096, 1 << 20
MOST_VALUES = 1 << 32  # that are read at once
SAMPLE_SIDE, SAMPLED_TILES = 512, 16
UNSURE = (
    "it does not say whether its layers are pages or bands; pass --stack for pages, or --layers bands "
    "(--layers bands-last if they are its last axis). In Python, that is layers='pages' or 'bands'"
)

Window = tuple[slice, slice]
# How to read a file's layers: as pages; as bands that come first, or last, in an array with no names for its
# axes; or as one grey band, though it was saved in colour.
Layers = Literal["pages", "bands", "bands-last", "grey"]


class Placement(NamedTuple):
    """Where the pixels lie: the rows of a matrix from `(column, row, page, 1)` to coordinates."""

    matrix: tuple[tuple[float, ...], ...]
    system: str = ""  # a map's, as WKT; or "RAS" or "Zarr"


class Header(NamedTuple):
    """What a file holds. Give it to `write_result`, and the result keeps its axes, spacing and place.

    Pages are numbered row by row through `page_shape`. To state a spacing, use `_replace(spacing=...)`.
    """

    sizes: tuple[tuple[int, int], ...]  # each page's rows and columns, upright
    bands: int  # that `Decoded.shown` gives
    kind: str = "picture"  # or "TIFF", "ImageJ", "OME", "GeoTIFF", "NIfTI" or "Zarr"
    page_axes: str = ""  # what the pages run along: T for time, Z for depth, and I if the file does not say
    page_shape: tuple[int, ...] = ()
    spacing: Spacing | None = None
    band_names: tuple[str, ...] = ()  # of all the bands, or of none
    may_lack_data: bool = False
    no_data: float | None = None  # the value that the file declares to mean so
    orientation: int = 1  # the TIFF or EXIF tag by which it is set upright
    geotags: tuple[tuple[Any, ...], ...] = ()  # as tifffile writes them
    placement: Placement | None = None
    native: tuple[tuple[str, Any], ...] = ()  # further metadata, which a result of the same kind repeats
    parts: tuple[Path, ...] = ()  # all the files of an OME set, sorted. Any one of them opens the whole
    sidecars: tuple[Path, ...] = ()  # files beside it that bear on how it is read
    layers: Layers | None = None  # with which to open it again
    unsure: bool = False  # whether its layers are pages or bands. It cannot be read before `settle`
    stackable: bool = False  # "pages" would make pages of its bands
    tiled: bool = False  # whether a window decodes without the rest of its rows

    @property
    def pixels(self) -> int:
        return sum(rows * columns for rows, columns in self.sizes)

    @property
    def axes(self) -> str:
        """Such as "TZYX". Bands are not among them."""
        return f"{self.page_axes}YX"

    @property
    def shape(self) -> tuple[int, ...]:
        """Along `axes`, with the first page's size."""
        return *self.page_shape, *self.sizes[0]

    @property
    def has_slices(self) -> bool:
        """Whether the last of `page_axes` can be the depth, of one or more volumes."""
        return self.page_axes.endswith(("Z", "I")) and len(set(self.sizes)) == 1

    @property
    def is_volume(self) -> bool:
        """Whether it has several slices, and states how far apart they lie."""
        return self.has_slices and self.page_shape[-1] > 1 and bool(self.spacing and self.spacing.z)


class Raster:
    header: Header

    def __init__(self, path: Path, layers: Layers | None = None, placed: bool = True) -> None:
        self.path, self.placed = path, placed
        with reading(path), ExitStack() as opened:
            self._open(opened, layers)
            self.header = self.header._replace(layers=layers)
            self.greyed = layers == "grey" and self.header.bands == 3
            if self.greyed:
                self._check_grey()
                self.header = self.header._replace(bands=1, band_names=())
            self.close = opened.pop_all().close

    def read_block(self, box: Box) -> Decoded:
        """A box with a slice for each of `header.axes`. Its pixels have those axes, and then the bands."""
        with reading(self.path):
            if len(set(self.header.sizes)) > 1:
                raise ValueError("its pages differ in size, so they are no volume")
            self._check_readable(box)
            return self._in_grey(self._read_block(box))

    def read(self, page: int = 0, window: Window | None = None) -> Decoded:
        """A page, or a window that lies inside it."""
        rows, columns = window or (slice(0, side) for side in self.header.sizes[page])
        with reading(self.path):
            self._check_readable((rows, columns))
            return self._in_grey(self._read(page, (rows, columns)))

    def _check_readable(self, box: Box) -> None:
        if self.header.unsure:
            raise ValueError(UNSURE)
        if (values := math.prod(lengths(box)) * self.header.bands) > MOST_VALUES:
            raise ValueError(f"its {values:,} values are past the limit of {MOST_VALUES:,} to read whole")

    def _in_grey(self, decoded: Decoded) -> Decoded:
        if not self.greyed:
            return decoded
        missing = None if decoded.missing is None else decoded.missing.max(-1, keepdims=True)
        return decoded._replace(pixels=luma(decoded.shown()), missing=missing, palette=None)

    def _check_grey(self) -> None:
        places = islice(scattered(self.header.sizes), SAMPLED_TILES)
        coloured = [is_coloured(self._read(*place).shown()) for place in places]
        if sum(map(np.count_nonzero, coloured)) > MOST_ANNOTATED * sum(tile.size for tile in coloured):
            raise ValueError("the image must have 1 channel, got 3 that are in colour")

    def _open(self, opened: ExitStack, layers: Layers | None) -> None:
        """Set `header`, and leave in `opened` what must be closed."""
        raise NotImplementedError

    def _read(self, page: int, window: Window) -> Decoded:
        raise NotImplementedError

    def _read_block(self, box: Box) -> Decoded:
        *outer, rows, columns = box
        numbers = np.arange(len(self.header.sizes)).reshape(self.header.page_shape)[*outer]
        first, *others = pages = [self._read(int(page), (rows, columns)) for page in np.ravel(numbers)]
        if any((page.pixels.shape, page.divisor) != (first.pixels.shape, first.divisor) for page in others):
            raise ValueError("its pages differ in their bands or their type, so they are no volume")
        pixels, missing = np.stack([page.pixels for page in pages]).reshape(*lengths(box), -1), None
        if any(page.missing is not None for page in pages):
            gaps = [np.broadcast_to(False if p.missing is None else p.missing, p.pixels.shape) for p in pages]
            missing = np.stack(gaps).reshape(pixels.shape)
        return first._replace(pixels=pixels, missing=missing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def lengths(box: Sequence[slice]) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def unnamed_axes(axes: str, shape: Sequence[int], layers: Layers | None) -> tuple[str, bool]:
    """`axes`, with a C for the bands of an array whose layers are an unnamed Q; and if that is a guess."""
    *_, first, rows, columns = 1, *shape
    loose = axes.endswith(("QYX", "IYX") if layers in ("bands", "bands-last") else "QYX")
    if layers == "pages" or not loose or "C" in axes:
        return axes, False
    narrow = columns < min(first, rows) and columns <= max(16, min(first, rows) // 8)  # for a page
    if layers == "bands-last" or (narrow and layers != "bands"):
        return f"{axes[:-3]}YXC", False
    banded = f"{axes[:-3]}CYX"
    if axes == "QQYX" and 1 < shape[0] < first:  # a volume has fewer bands than slices
        banded, first = "CQYX", shape[0]
    unsure = layers != "bands" and 1 < first <= MOST_BANDS
    return banded if unsure or layers == "bands" else axes, unsure


def check_limits(size: tuple[int, int], bands: int, pages: int, dtype: np.dtype) -> None:
    for number, most, what in (
        (size[0] * size[1], MOST_PIXELS, "pixels"),
        (max(size), MOST_SIDE, "pixels a side"),
        (bands, MOST_BANDS, "bands"),
        (pages, MOST_PAGES, "pages"),
    ):
        if number > most:
            raise ValueError(f"its {number:,} {what} are past the limit of {most:,}")
    if not all((*size, bands, pages)) or dtype.kind not in "biuf":
        raise ValueError(f"it holds no real values, but {pages} pages of {size} pixels of {dtype}")


def scattered(sizes: Sequence[tuple[int, int]]) -> Iterator[tuple[int, Window]]:
    """Pages and windows that cover them all, in an order of which any beginning is a fair sample."""
    cores = {size: [tile.core for tile in tiles(size, (SAMPLE_SIDE,) * 2)] for size in set(sizes)}
    random = np.random.default_rng(0)
    pages, orders = (
        random.permutation(len(sizes)),
        {size: random.permutation(len(cores[size])) for size in cores},
    )
    for turn in range(max(map(len, cores.values()))):
        for page in map(int, pages):
            if turn < len(order := orders[sizes[page]]):
                rows, columns = cores[sizes[page]][order[(turn + page) % len(order)]]
                yield page, (rows, columns)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders raise all sorts on damaged files
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error
