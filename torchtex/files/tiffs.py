"""TIFF files, through tifffile: their pages and bands, and what their tags say of the pixels."""

import math
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any, cast

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from torchtex.files import maps, microscopy
from torchtex.files.blocks import Blocks
from torchtex.files.decoded import Decoded, is_coloured, is_grey_palette
from torchtex.files.orientation import Orientation
from torchtex.files.raster import (
    SAMPLED_TILES,
    Header,
    Layers,
    Raster,
    Window,
    check_limits,
    scattered,
    unnamed_axes,
)

JPEG_COMPRESSIONS = 6, 7, 33007, 34892
GDAL_TAGS = 42112, 42113  # its metadata and its no-data value
MICROSCOPY = "imagej", "ome", "lsm", "mmstack"  # in which a colour table is only for display
SLIDES = "svs", "scn", "qpi", "ndpi", "bif", "philips"  # which also hold pictures of the glass and its label
LAB = PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB
READABLE = *range(7), *LAB
MOST_SOFT_ALPHA = 0.1


class Tiff(Raster):
    def _open(self, opened: ExitStack, layers: Layers | None) -> None:
        leader, file = microscopy.open_set(self.path)
        opened.enter_context(file)
        files = microscopy.ome_parts(leader, file)
        _check_last_page(file)
        self.pages = _pages(file, layers)
        parts = list(dict.fromkeys(part for part, _ in self.pages))
        first, tags = parts[0], parts[0].series.keyframe
        geotags, sidecars = maps.geotags(tags), maps.sidecars(self.path)
        # GIS programs place the pixels as they are stored.
        self.orientation = Orientation.from_tag(1 if geotags else tags.tags.valueof("Orientation"))
        pages = first.pages
        if len(parts) > 1 or len(self.pages) < first.count:
            alike = "I" not in dict(pages) and all((p.pages, p.size) == (pages, first.size) for p in parts)
            pages = [("I", len(parts)), *pages] if alike else [("I", len(self.pages))]
        header = Header(
            sizes=tuple(self.orientation.size(*part.size) for part, _ in self.pages),
            bands=first.bands,
            kind="TIFF",
            page_axes="".join(axis for axis, _ in pages),
            page_shape=tuple(side for _, side in pages),
            may_lack_data=first.alpha is not None or first.series.dtype.kind == "f",
            orientation=self.orientation.tag,
            geotags=geotags,
            parts=files,
            sidecars=sidecars,
            unsure=any(part.unsure for part in parts),
            stackable=first.stackable,
            tiled=tags.is_tiled,
        )
        self.header = microscopy.described(header, file, [part.series for part in parts])
        self.map = None
        marked = any(code in tags.tags for code in GDAL_TAGS) or any(s.keyframe.is_mask for s in file.series)
        if (geotags and self.placed) or sidecars or marked:
            self.map = opened.enter_context(closing(maps.Map(self.path)))
            self.map.masked &= len(self.pages) == 1
            self.header = self.map.described(self.header)

    def _read(self, page: int, window: Window) -> Decoded:
        (part, index), upright = self.pages[page], self.orientation.upright
        window, tags = self.orientation.stored(window, self.header.sizes[page]), part.series.keyframe
        pixels, gaps = part.read(index, window), []
        if part.alpha is not None:
            pixels, gaps = _without_band(pixels, part.alpha), [pixels[..., part.alpha, None] == 0]
        gaps += self.map.gaps(pixels, window) if self.map else []
        if part.converted:
            pixels, gaps = _as_rgb(pixels, tags.photometric), [gap.all(2, keepdims=True) for gap in gaps]
        decoded = Decoded.of(
            upright(pixels),
            *map(upright, gaps),
            bits=tags.bitspersample if isinstance(tags.bitspersample, int) and not part.converted else None,
            **{"lut" if part.only_displayed else "palette": part.colours},
            grey=part.bands == 1,
            clear=part.alpha is not None and not (self.map or self.header.geotags),
            lossy="JPEG" if tags.compression in JPEG_COMPRESSIONS else None,
        )
        if tags.photometric == PHOTOMETRIC.MINISWHITE and not part.only_displayed:
            return decoded._replace(offset=decoded.offset + decoded.divisor, divisor=-decoded.divisor)
        return decoded


class _Series:
    """Pages of one shape. One axis may hold bands, and every other besides rows and columns counts pages."""

    def __init__(self, series: tifffile.TiffPageSeries, layers: Layers | None) -> None:
        self.series, self.blocks, tags = series, Blocks(series), series.keyframe
        _check_colour_model(tags)
        axes, shape = series.axes, series.shape
        # Unasked, tifffile calls an array's layers channels for ImageJ and OME, and three or four colours.
        self.stackable = axes in ("QYX", "CYX") or (axes, series.kind) == ("SYX", "shaped")
        axes, self.unsure = unnamed_axes(
            "QYX" if self.stackable and layers == "pages" else axes, shape, layers
        )
        band_axes = [axes.index(name) for name in "SC" if name in axes]
        self.image_axes = [axes.index("Y"), axes.index("X"), *[i for i in band_axes if shape[i] > 1][:1]]
        self.page_shape = [1 if i in self.image_axes else side for i, side in enumerate(shape)]
        named = zip(axes.translate(str.maketrans("QCS", "III")), self.page_shape, strict=True)
        self.pages = [(axis, side) for axis, side in named if side > 1]
        rows, columns, *bands = (shape[i] for i in self.image_axes)
        self.size, self.samples, self.count = (rows, columns), math.prod(bands), math.prod(self.page_shape)
        check_limits(self.size, self.samples, self.count, series.dtype)
        self.blocks.check()

        # tifffile says that white is zero of any array of booleans.
        bits = series.dtype == bool and (series.kind == "shaped" or tags.software == "tifffile.py")
        self.only_displayed = bits or series.kind in MICROSCOPY or tags.parent.is_imagej
        self.alpha = self._alpha() if "S" in axes else None
        self.bands, self.colours = self.samples - (self.alpha is not None), None
        inks = tags.photometric == PHOTOMETRIC.SEPARATED and self.bands == 4 and series.dtype.kind in "uf"
        self.converted = inks or tags.photometric in LAB
        if tags.photometric == PHOTOMETRIC.PALETTE and tags.colormap is not None and self.bands == 1:
            table = np.asarray(tags.colormap).T
            deep = series.dtype.itemsize > 1 and table.max() > 0xFF
            self.colours = table if deep else (table >> 8 * (table.max() > 0xFF)).astype(np.uint8)
            if not self.only_displayed and is_coloured(self.colours).any():
                samples = [self.read(*place).ravel() for place in islice(self._places(), SAMPLED_TILES)]
                self.bands = 1 if is_grey_palette(self.colours, np.bincount(np.concatenate(samples))) else 3
        if self.converted:
            self.bands = 3 if self.bands >= 3 else 1

    def read(self, index: int, window: Window) -> np.ndarray:
        spans = [slice(i, i + 1) for i in map(int, np.unravel_index(index, self.page_shape))]
        for axis, span in zip(self.image_axes, (*window, slice(0, self.samples)), strict=False):
            spans[axis] = span
        block = np.moveaxis(self.blocks[spans], self.image_axes, range(len(self.image_axes)))
        return block.reshape(*block.shape[:2], -1)

    def _places(self) -> Any:
        return scattered([self.size] * self.count)

    def _alpha(self) -> int | None:
        """Writers mark a satellite's infrared as alpha too, so it counts only if nearly all is on or off."""
        extras = self.series.keyframe.extrasamples
        if not any(extras) or self.samples == 1:
            return None
        band = self.samples - len(extras) + next(index for index, extra in enumerate(extras) if extra)
        tiles = (self.read(*place)[..., band].ravel() for place in self._places())
        if not (samples := list(islice((tile for tile in tiles if tile.any()), SAMPLED_TILES // 4))):
            return None if self.series.kind == "shaped" else band  # an array's fourth band may be empty
        alpha = np.concatenate(samples)
        top = float(np.nanmax(alpha))  # 16-bit alpha may end at 255
        opaque = np.count_nonzero(alpha == top) if top > 0 and math.log2(top + 1).is_integer() else 0
        soft = np.count_nonzero(alpha) - opaque
        return band if soft <= min(MOST_SOFT_ALPHA * alpha.size, 2 * opaque) else None


def _pages(file: tifffile.TiffFile, layers: Layers | None) -> list[tuple[_Series, int]]:
    """Each page's series and its number there. Masks, previews and a slide's label are no pages."""

    def area(series: tifffile.TiffPageSeries) -> int:
        return series.keyframe.imagelength * series.keyframe.imagewidth

    found, kind = file.series, file.series[0].kind
    if kind == "generic":  # which groups the pages by shape, and takes smaller ones for a pyramid
        found = [level for series in found for level in series.levels if not level.keyframe.is_subifd]
    found = [s for s in found if not (s.keyframe.is_mask or s.keyframe.is_reduced)] or file.series[:1]
    if kind in SLIDES:
        found = [max(found, key=area)]
    order = [(series, index) for series in found for index in range(len(series) if kind == "generic" else 1)]
    if kind == "generic" and len(found) > 1:
        order.sort(key=lambda page: cast(Any, page[0][page[1]]).index)
    while 4 * area(order[-1][0]) <= area(order[0][0]):  # microscopes often leave their previews unmarked
        order.pop()
    parts = {id(series): _Series(series, layers) for series in {id(s): s for s, _ in order}.values()}
    if kind == "generic" and len(found) > 1:
        return [(parts[id(series)], index) for series, index in order]
    return [(part, index) for part in parts.values() for index in range(part.count)]


def _check_colour_model(page: Any) -> None:
    name, kind = getattr(page.photometric, "name", page.photometric), page.dtype and page.dtype.kind
    raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in JPEG_COMPRESSIONS
    if (raw_ycbcr and page.bitspersample != 8) or (page.photometric in LAB and kind == "f"):
        name = f"{name} in {page.dtype}"
    elif raw_ycbcr and page.compression in (COMPRESSION.JPEG2000, COMPRESSION.PNG):
        name = f"{name} within {page.compression.name}"
    elif page.photometric in READABLE:
        return
    raise ValueError(f"its colour model, {name}, is not supported; save it as grey or RGB")


def _without_band(pixels: np.ndarray, band: int) -> np.ndarray:
    return pixels[..., :-1] if band == pixels.shape[2] - 1 else np.delete(pixels, band, 2)


def _as_rgb(pixels: np.ndarray, model: int) -> np.ndarray:
    if model == PHOTOMETRIC.SEPARATED:
        if pixels.dtype.kind == "f":
            return (1 - pixels[..., :3]) * (1 - pixels[..., 3:])
        paper = np.invert(pixels[..., 3:]) / np.iinfo(pixels.dtype).max
        return (np.invert(pixels[..., :3]) * paper).round().astype(pixels.dtype)
    lab = (pixels[..., :3] >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
    if lab.shape[2] < 3:
        return lab[..., :1]
    lab[..., 1:] ^= np.uint8(0x80 * (model == PHOTOMETRIC.ICCLAB))
    return np.asarray(Image.frombytes("LAB", lab.shape[1::-1], lab.tobytes()).convert("RGB"))


def _check_last_page(file: tifffile.TiffFile) -> None:
    """tifffile ends a stack that is cut short at its last whole page, without an error."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    following = file.filehandle.read(file.tiff.offsetsize)
    if int.from_bytes(following, "little" if file.byteorder == "<" else "big") >= file.filehandle.size:
        raise ValueError(f"it is cut short after {len(file.pages)} pages")
