"""Writing results tile by tile, as PNG, TIFF or NumPy files that end in a note."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from torchtex.files.atomic import MARK, replacing, seal
from torchtex.files.raster import Window

_NOTE_CHUNK = b"toRX"  # PNG editors must drop a chunk whose last letter is a capital
_MOST_NOTE_BYTES = 1 << 26
_PLAIN_TIFF_BYTES = (1 << 32) - (1 << 27)
_STRIP_BYTES = 1 << 18
_PACKING: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}, "maxworkers": 1}


class Layout(NamedTuple):
    """The pages of a result, and the side of the square tiles that they come in, row by row."""

    sizes: Sequence[tuple[int, int]]
    side: int | None = None  # None for whole pages

    def windows(self, page: int) -> list[Window]:
        rows, columns = self.sizes[page]
        side = self.side or max(rows, columns)
        return [
            (slice(top, min(top + side, rows)), slice(left, min(left + side, columns)))
            for top in range(0, rows, side)
            for left in range(0, columns, side)
        ]


class Style(NamedTuple):
    """Tiles are pictures, `(H, W)` or RGB `(H, W, 3)`; or with `planes`, float32 vectors `(D, H, W)`."""

    planes: bool = False
    palette: np.ndarray | None = None  # (256, 3)
    no_data: float | None = None
    geotags: Sequence[tuple[Any, ...]] = ()


def write_result(
    path: Path, tiles: Iterable[np.ndarray], layout: Layout, style: Style, note: Callable[[], str] = str
) -> None:
    """`note` is called after the last tile. Its line and the mark end the file, so that editors drop both."""
    tiles = iter(tiles)
    first = next(tiles)
    tiles = chain([first], tiles)

    def ending() -> bytes:
        return f"\n{note()}\n{MARK}".encode()

    with replacing(path) as file:
        if path.suffix == ".png":
            _write_png(file, tiles, first, layout, style, ending)
            return
        (_write_npy if path.suffix == ".npy" else _write_tiff)(file, tiles, first, layout, style)
        file.seek(0, 2)
        file.write(ending())
        if path.suffix == ".tif" and not style.planes:
            seal(file)


def write_png(path: Path, pixels: np.ndarray) -> None:
    write_result(path, [pixels], Layout([pixels.shape[:2]]), Style())


def read_note(path: Path) -> bytes | None:
    """The note that ends a result, or None if there is no such file or note."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        size = file.seek(0, 2)
        for length in 1 << 12, _MOST_NOTE_BYTES:
            file.seek(max(size - length, 0))
            before, mark, after = file.read().rpartition(f"\n{MARK}".encode())
            if not mark or len(after) > 16:  # PNG's checksum and last chunk, or a seal
                return None
            _, whole, note = before.rpartition(b"\n")
            if whole:
                return note
    return None


def _write_png(
    file: BinaryIO,
    tiles: Iterator[np.ndarray],
    first: np.ndarray,
    layout: Layout,
    style: Style,
    ending: Callable[[], bytes],
) -> None:
    pixels = np.empty((*layout.sizes[0], *first.shape[2:]), first.dtype)
    for window, tile in zip(layout.windows(0), tiles, strict=True):
        pixels[window] = tile
    picture, chunks = Image.fromarray(pixels), PngImagePlugin.PngInfo()
    if style.palette is not None:
        picture.putpalette(style.palette.tobytes())
    chunks.add(_NOTE_CHUNK, ending(), after_idat=True)
    picture.save(file, "PNG", pnginfo=chunks, compress_level=1)


def _write_npy(
    file: BinaryIO, tiles: Iterator[np.ndarray], first: np.ndarray, layout: Layout, _: Style
) -> None:
    if len(set(layout.sizes)) > 1:
        raise ValueError("its pages differ in size, which one array cannot hold; use --format tif")
    shape, count = (*first.shape[:-2], *layout.sizes[0]), len(layout.sizes)
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": (count,) * (count > 1) + shape}
    np.lib.format.write_array_header_1_0(file, header)
    start = file.tell()
    for page in range(count):
        _write_planes(file, start + page * math.prod(shape) * first.itemsize, tiles, layout, page)


def _write_tiff(
    file: BinaryIO, tiles: Iterator[np.ndarray], first: np.ndarray, layout: Layout, style: Style
) -> None:
    bands = first.shape[:1] if style.planes else first.shape[2:]
    pixel_bytes = math.prod(bands) * first.itemsize
    tags = [*style.geotags]
    if style.geotags and style.no_data is not None:
        tags.append(("GDAL_NODATA", "s", 0, str(style.no_data), True))
    options: dict[str, Any] = {"photometric": "rgb" if bands and not style.planes else "minisblack"}
    if style.palette is not None:
        options = {"photometric": "palette", "colormap": style.palette.T.astype(np.uint16) * 257}
    options |= {"dtype": first.dtype, "extratags": tags, "software": "torchtex"}
    options["metadata"] = {} if len(layout.sizes) == 1 else None  # which would make each page a series
    big = sum(map(math.prod, layout.sizes)) * pixel_bytes > _PLAIN_TIFF_BYTES
    with tifffile.TiffWriter(file, bigtiff=big) as writer:
        for page, size in enumerate(layout.sizes):
            if style.planes:
                # A TIFF's bands come one after another, so each tile goes to many places in room made for it.
                shape, planar = ((*bands, *size), "separate") if bands[0] > 1 else ((1, *size), None)
                rows = max(_STRIP_BYTES // (size[1] * first.itemsize), 1)
                room = writer.write(
                    shape=shape, planarconfig=planar, rowsperstrip=rows, returnoffset=True, **options
                )
                assert room is not None
                end = file.tell()
                _write_planes(file, room[0], tiles, layout, page)
                file.seek(end)
            else:
                tile = (layout.side, layout.side) if layout.side else None
                data = islice(tiles, len(layout.windows(page))) if tile else next(tiles)
                writer.write(data, shape=(*size, *bands), tile=tile, **_PACKING, **options)


def _write_planes(file: BinaryIO, start: int, tiles: Iterator[np.ndarray], layout: Layout, page: int) -> None:
    height, width = layout.sizes[page]
    for (rows, columns), tile in zip(layout.windows(page), tiles, strict=False):
        for band, plane in enumerate(np.ascontiguousarray(tile).reshape(-1, *tile.shape[-2:])):
            runs = plane.reshape(1, -1) if plane.shape[1] == width else plane
            for row, run in enumerate(runs, band * height + rows.start):
                file.seek(start + (row * width + columns.start) * tile.itemsize)
                file.write(run.data)
