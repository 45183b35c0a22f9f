"""TIFF files, through tifffile: their pages and bands, and what their tags say of the pixels."""

import math
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import tifffile

from torchtex.files.blocks import Blocks
from torchtex.files.raster import Decoded, Header, Orientation, Raster, Window

MOST_PIXELS, MOST_SIDE, MOST_BANDS, MOST_PAGES = 1 << 35, 1 << 20, 4096, 1 << 20
GEOTAGS = 33550, 33922, 34264, 34735, 34736, 34737, 50844  # GeoTIFF's, and a satellite camera's model
JPEG_COMPRESSIONS = 6, 7, 33007, 34892
SCANNED_PIXELS = 1 << 22  # at a time


class Tiff(Raster):
    """With `stack`, the layers of a three-axis array are pages, even if the file calls them channels."""

    def __init__(self, path: Path, stack: bool) -> None:
        file = tifffile.TiffFile(path)
        self.path, self.close = path, file.close
        try:
            self._survey(file, stack)
        except BaseException:
            file.close()
            raise

    def _survey(self, file: tifffile.TiffFile, stack: bool) -> None:
        _check_last_page(file)
        first = file.series[0].keyframe
        tags = [first.tags[code] for code in GEOTAGS if code in first.tags]
        # GIS programs place the pixels as they are stored.
        self.orientation = Orientation.from_tag(1 if tags else first.tags.valueof("Orientation"))
        parts = [_Series(series, stack) for series in file.series if _is_image(series, file.series[0])]
        self.pages = [(part, index) for part in parts for index in range(part.count)]
        if len(parts) > 1 and parts[0].series.kind == "generic":  # which groups the pages by shape
            self.pages.sort(key=lambda page: page[0].blocks.page(page[1]).index)
        masks = [s for s in file.series if s.keyframe.is_mask and s.shape == parts[0].size]
        self.mask = Blocks(masks[0]) if masks and len(self.pages) == 1 else None
        marked = "GDAL_NODATA" in first.tags or self.mask or (tags and first.extrasamples)
        self.header = Header(
            sizes=tuple(self.orientation.size(*part.size) for part, _ in self.pages),
            bands=parts[0].bands,
            layered=parts[0].layered and len(parts) == 1,
            may_lack_data=bool(marked) or parts[0].series.dtype.kind == "f",
            geotags=tuple(map(_as_written, tags)),
            stackable=parts[0].stackable,
        )

    def _read(self, page: int, window: Window) -> Decoded:
        (part, index), upright = self.pages[page], self.orientation.upright
        window, tags = self.orientation.stored(window, self.header.sizes[page]), part.series.keyframe
        pixels, alpha, gaps = upright(part.read(index, window)), None, []
        if part.has_alpha:
            pixels, alpha = pixels[..., :-1], pixels[..., -1:]
            gaps += [alpha[..., 0] == 0] if self.header.geotags else []
        if (no_data := _no_data(tags)) is not None:
            with np.errstate(over="ignore"):
                gaps.append((pixels == no_data).all(2))
        if self.mask:
            gaps.append(upright(self.mask[window]) == 0)
        inks = tags.photometric == tifffile.PHOTOMETRIC.SEPARATED and part.bands >= 4
        if inks and pixels.dtype.kind == "u":
            paper = np.invert(pixels) / np.iinfo(pixels.dtype).max
            pixels = (np.invert(pixels[..., :3]) * paper[..., 3:4]).round().astype(pixels.dtype)
        colours = tags.colormap if tags.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        return Decoded(
            pixels,
            alpha,
            palette=None if colours is None else (colours.T >> 8).astype(np.uint8),
            white_is_zero=tags.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
            missing=np.logical_or.reduce(gaps) if gaps else None,
            lossy="JPEG" if tags.compression in JPEG_COMPRESSIONS else None,
        )


class _Series:
    """Pages of one shape. One axis may hold bands, and every other besides rows and columns counts pages."""

    def __init__(self, series: tifffile.TiffPageSeries, stack: bool) -> None:
        self.series, self.blocks = series, Blocks(series)
        axes, shape, self.layered = series.axes, series.shape, False
        # Unasked, tifffile calls an array's layers channels for ImageJ and OME, and three or four colours.
        self.stackable = axes in ("QYX", "CYX") or (axes, series.kind) == ("SYX", "shaped")
        if stack and self.stackable:
            axes = "QYX"
        elif axes == "QYX" and shape[2] < min(shape[:2]):
            axes = "YXS"  # an array saved with no word on its axes: its bands are at the shorter end
        elif axes == "QYX" and 1 < shape[0] <= MOST_BANDS:
            axes, self.layered = "CYX", True
        band_axes = [axes.index(name) for name in "SC" if name in axes]
        self.image_axes = [axes.index("Y"), axes.index("X"), *[i for i in band_axes if shape[i] > 1][:1]]
        self.page_shape = [1 if i in self.image_axes else side for i, side in enumerate(shape)]
        rows, columns, *bands = (shape[i] for i in self.image_axes)
        self.size, self.bands, self.count = (rows, columns), math.prod(bands), math.prod(self.page_shape)
        for number, most, what in (
            (rows * columns, MOST_PIXELS, "pixels"),
            (max(rows, columns), MOST_SIDE, "pixels a side"),
            (self.bands, MOST_BANDS, "bands"),
            (self.count, MOST_PAGES, "pages"),
        ):
            if number > most:
                raise ValueError(f"its {number:,} {what} are past the limit of {most:,}")
        if not series.size or series.dtype.kind not in "biuf":
            raise ValueError(f"it holds no real values, but {series.dtype} of shape {shape}")
        self.blocks.check()

    def read(self, index: int, window: Window) -> np.ndarray:
        spans = [slice(i, i + 1) for i in map(int, np.unravel_index(index, self.page_shape))]
        for axis, span in zip(self.image_axes, (*window, slice(0, self.bands)), strict=False):
            spans[axis] = span
        block = np.moveaxis(self.blocks[spans], self.image_axes, range(len(self.image_axes)))
        return block.reshape(*block.shape[:2], -1)

    @cached_property
    def has_alpha(self) -> bool:
        """Writers mark the fourth band of a satellite tile as alpha too, so only an on-off band counts."""
        extras, dtype, (rows, columns) = self.series.keyframe.extrasamples, self.series.dtype, self.size
        if not (extras and extras[-1] and dtype.kind == "u" and self.bands > 1):
            return False
        step = max(SCANNED_PIXELS // columns, 1)
        windows = [(slice(top, min(top + step, rows)), slice(0, columns)) for top in range(0, rows, step)]
        bands = (self.read(index, window)[..., -1] for index in range(self.count) for window in windows)
        return all(((band == 0) | (band == np.iinfo(dtype).max)).all() for band in bands)


def _is_image(series: tifffile.TiffPageSeries, first: tifffile.TiffPageSeries) -> bool:
    """Not a mask, a preview or a slide's label. Microscopes often leave their previews unmarked."""
    page, main = series.keyframe, first.keyframe
    small = 4 * page.imagelength * page.imagewidth <= main.imagelength * main.imagewidth
    return series is first or not (page.is_mask or page.is_reduced or small)


def _no_data(page: tifffile.TiffPage) -> float | None:
    """tifffile's own `nodata` is 0 for a value that the pixels cannot hold, or for "255.0" in integers."""
    with suppress(ValueError):
        return float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
    return None


def _as_written(tag: tifffile.TiffTag) -> tuple:
    """Text stays as its bytes, since other tags point into it."""
    value = tag.astuple()[3] if tag.dtype == tifffile.DATATYPE.ASCII else tuple(np.ravel(tag.value).tolist())
    return tag.code, int(tag.dtype), tag.count, value, True


def _check_last_page(file: tifffile.TiffFile) -> None:
    """tifffile ends a stack that is cut short at its last whole page, without an error."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = file.filehandle.read(file.tiff.offsetsize)
    if int.from_bytes(following, "little" if file.byteorder == "<" else "big") >= file.filehandle.size:
        raise ValueError(f"it is cut short after {len(file.pages)} pages")
