"""PNG, JPEG, BMP, GIF, PGM and WebP files, through Pillow. A page is decoded whole."""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from torchtex.files import maps
from torchtex.files.decoded import Decoded, is_grey_palette
from torchtex.files.orientation import Orientation
from torchtex.files.raster import Header, Layers, Raster, Window
from torchtex.files.spacing import Spacing

_ORIENTATION_TAG = 0x0112
_LOSSY_WEBP_FRAME = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)  # Pillow does not tell


class Picture(Raster):
    def _open(self, opened: ExitStack, layers: Layers | None) -> None:
        try:
            self.file = file = opened.enter_context(Image.open(path := self.path))
        except Image.DecompressionBombError:
            most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise ValueError(f"it is past the limit of {most:,} pixels; save it as a TIFF") from None
        except UnidentifiedImageError:
            raise ValueError("it is damaged, or of a kind that is not read, such as 12-bit JPEG") from None
        self.deep_colour = _deep_colour(file)
        self.stretch = _stretch(file)
        if file.format == "PNG":
            file.info |= _closing_info(path, file.tile[0].offset - 8)
        # The base method reads `info` alone, where PNG's own would decode the pixels.
        self.orientation = Orientation.from_tag(Image.Image.getexif(file).get(_ORIENTATION_TAG))
        frames = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)  # MPO adds previews to a JPEG
        # Only in a PNG is a density likely to be measured: a JPEG's is the camera maker's choice.
        across, down = file.info.get("dpi", (0, 0)) if file.format == "PNG" else (0, 0)
        spacing = Spacing.of_density(*self.orientation.size(down, across), "in")
        self.header = Header(
            sizes=(self.orientation.size(file.height, file.width),) * frames,
            bands=1 if Image.getmodebase(file.mode) == "L" else 3,
            page_axes="I" * (frames > 1),
            page_shape=(frames,) * (frames > 1),
            spacing=spacing and spacing.to_handy_unit(),
            may_lack_data=file.has_transparency_data or file.mode == "F",
            no_data=file.info.get("transparency") or None
            if file.mode in ("L", "I;16")
            else None,  # as GDAL writes it
            sidecars=maps.sidecars(path),
        )
        self.decoded: dict[int, Decoded] = {}
        self.map = None
        if self.header.sidecars:
            self.map = opened.enter_context(closing(maps.Map(path)))
            if (placed := self.map.described(self.header)).geotags:  # GIS programs heed no orientation
                self.orientation = Orientation.from_tag(1)
                placed = placed._replace(sizes=((file.height, file.width),) * frames)
            self.header = placed
        self.header = self.header._replace(orientation=self.orientation.tag)
        if file.mode == "P" and frames == 1 and self._read(0, (slice(0), slice(0))).grey:
            self.header = self.header._replace(bands=1)

    def _read(self, page: int, window: Window) -> Decoded:
        if page not in self.decoded:
            self.decoded = {page: self._decode(page)}
        whole = self.decoded[page]
        missing = None if whole.missing is None else whole.missing[window]
        return whole._replace(pixels=whole.pixels[window], missing=missing)

    def _decode(self, page: int) -> Decoded:
        picture: Image.Image = self.file
        picture.seek(page)
        more: dict[str, Any] = {"lossy": "JPEG" if self.file.format in ("JPEG", "MPO") else None}
        if self.deep_colour:
            pixels = self.deep_colour(self.path.read_bytes())
        else:
            # Pillow gives a GIF's first frame a palette and the others colours.
            if picture.mode == "CMYK" or (picture.mode == "P" and len(self.header.sizes) > 1):
                picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
            pixels = np.atleast_3d(np.asarray(picture))
        clear = None
        if pixels.shape[2] in (2, 4):
            pixels, clear = pixels[..., :-1], pixels[..., -1:] == 0
        elif picture.mode == "I;16" and picture.has_transparency_data:
            clear = pixels == picture.info["transparency"]
        elif picture.has_transparency_data:  # one colour, or some entries of the palette
            clear = np.asarray(picture.convert("RGBA"))[..., 3:] == 0
        if picture.mode == "P":
            palette, colours = np.zeros((256, 3), np.uint8), picture.getpalette() or []
            palette.flat[: len(colours)] = colours
            counts = np.array(picture.histogram()) if clear is None else np.bincount(pixels[~clear])
            more |= {"palette": palette, "grey": is_grey_palette(palette, counts)}
        if self.file.format == "WEBP" and _LOSSY_WEBP_FRAME.search(self.path.read_bytes()):
            pixels, more["lossy"] = _untinted(pixels), "WebP"
        if picture.mode == "I":  # 16-bit PGM
            pixels = pixels.astype(np.uint16)
        gaps = [] if clear is None else [clear]
        gaps += self.map.gaps(pixels, (slice(0, picture.height), slice(0, picture.width))) if self.map else []
        upright, see_through = self.orientation.upright, clear is not None and self.header.no_data is None
        return Decoded.of(
            upright(pixels), *map(upright, gaps), clear=see_through, stretch=self.stretch, **more
        )


def _deep_colour(file: ImageFile.ImageFile) -> Callable[[bytes], np.ndarray] | None:
    """A decoder for 16-bit colour, which Pillow cuts to 8 bits."""
    if file.format not in ("PNG", "PPM") or "RGB" not in file.mode:
        return None
    codec, _, offset, arguments = cast(Any, file.tile[0])
    if ";16" in str(arguments):
        import imagecodecs

        return imagecodecs.png_decode
    if codec == "ppm" and (top := arguments[-1]) > 0xFF:
        shape = file.height, file.width, 3
        return lambda data: (
            (np.ndarray(shape, ">u2", data, offset) * (0xFFFF / top)).round().astype(np.uint16)
        )
    return None


def _stretch(file: ImageFile.ImageFile) -> float:
    """Pillow spreads a PGM's values from 0 to its stated maximum over a whole type."""
    if file.format != "PPM" or file.mode not in ("L", "I") or file.tile[0].codec_name == "raw":
        return 1
    *_, maximum = cast(tuple, file.tile[0].args)
    return (0xFF if file.mode == "L" else 0xFFFF) / maximum


def _closing_info(path: Path, first_pixels: int) -> dict:
    """What a PNG says after its pixels, which is where ImageMagick puts EXIF."""
    with path.open("rb") as file:
        chunks, size, start = PngImagePlugin.PngStream(file), os.fstat(file.fileno()).st_size, first_pixels
        while start + 12 < size:
            file.seek(start)
            length, name = int.from_bytes(file.read(4)), file.read(4)
            if name == b"IEND" or not name.isalpha():
                break
            if name in (b"eXIf", b"iTXt", b"tEXt", b"zTXt"):
                chunks.call(name, start + 8, length)
            start += length + 12
    return chunks.im_info


def _untinted(pixels: np.ndarray) -> np.ndarray:
    """Lossy WebP has no grey, and its rounding leaves a grey picture's red and blue up to one above green."""
    green = pixels[..., 1:2]
    return green.repeat(3, 2) if (pixels - green).max() <= 1 else pixels
