"""A result on its way to a file: its tiles, their order, and what they mean."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from torchtex._tiles import tiles
from torchtex.files.labels import as_rgb
from torchtex.files.raster import Header, Window


class Layout(NamedTuple):
    """The pages of a result, and the side of the square tiles that they come in, row by row."""

    sizes: Sequence[tuple[int, int]]
    side: int | None = None  # None for whole pages

    def windows(self, page: int) -> list[Window]:
        size = self.sizes[page]
        return [(tile.core[0], tile.core[1]) for tile in tiles(size, (self.side or max(size),) * 2)]


class Style(NamedTuple):
    """Tiles are pictures, `(H, W)` or RGB `(H, W, 3)`; or with `planes`, float32 vectors `(D, H, W)`."""

    planes: bool = False
    no_data: float | None = None
    band_names: Sequence[str] = ()  # one for each plane
    class_names: Mapping[int, str] = {}  # by the value in the tiles, or in RGB ones by 0xRRGGBB
    colours: Mapping[int, int] = {}  # 0xRRGGBB by value. They become the palette of 8-bit tiles
    declared: bool = False  # whether every TIFF states `no_data`, and not only a map

    def palette(self, tile: np.ndarray) -> np.ndarray | None:
        if not self.colours or tile.ndim > 2 or tile.dtype != np.uint8:
            return None
        return as_rgb([self.colours.get(value, 0) for value in range(256)])


class Result(NamedTuple):
    tiles: Iterator[np.ndarray]
    first: np.ndarray  # of the tiles, which still begin with it
    layout: Layout
    source: Header
    style: Style

    def page_shape(self, page: int) -> tuple[int, ...]:
        size = self.layout.sizes[page]
        return (len(self.first), *size) if self.style.planes else (*size, *self.first.shape[2:])

    def fill(self, file: BinaryIO, start: int, pages: range, bands_first: bool = False) -> None:
        """Write these pages as a plain array. A page's planes follow one another, or a band's pages do."""
        for page in pages:
            height, width = self.layout.sizes[page]
            band_rows = height * len(pages) if bands_first else height
            for (rows, columns), tile in zip(self.layout.windows(page), self.tiles, strict=False):
                for band, plane in enumerate(np.ascontiguousarray(tile if self.style.planes else tile[None])):
                    pixel_bytes = plane[0, 0].nbytes
                    runs = plane.reshape(1, -1) if plane.shape[1] == width else plane
                    for row, run in enumerate(runs, band * band_rows + rows.start):
                        file.seek(start + (row * width + columns.start) * pixel_bytes)
                        file.write(run.data)
            start += (
                math.prod(self.page_shape(page)[bands_first and self.style.planes :]) * self.first.itemsize
            )
