"""PNG, JPEG, BMP, GIF, PGM and WebP files, through Pillow. A page is decoded whole."""

import os
import re
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin

from torchtex.files.raster import Decoded, Header, Orientation, Raster, Window

_ORIENTATION_TAG = 0x0112
_LOSSY_WEBP_FRAME = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)  # Pillow does not tell


class Picture(Raster):
    def __init__(self, path: Path) -> None:
        try:
            self.file = file = Image.open(path)
        except Image.DecompressionBombError:
            most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise ValueError(f"it is past the limit of {most:,} pixels; save it as a TIFF") from None
        self.path, self.close = path, file.close
        self.deep_colour = file.format == "PNG" and ";16" in str(file.tile[0].args) and "RGB" in file.mode
        self.stretch = _stretch(file)
        if file.format == "PNG":
            file.info |= _closing_info(path, file.tile[0].offset - 8)
        # The base method reads `info` alone, where PNG's own would decode the pixels.
        self.orientation = Orientation.from_tag(Image.Image.getexif(file).get(_ORIENTATION_TAG))
        frames = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)  # MPO adds previews to a JPEG
        bands = 1 if Image.getmodebase(file.mode) == "L" else 3
        self.header = Header((self.orientation.size(file.height, file.width),) * frames, bands)
        self.decoded: dict[int, Decoded] = {}

    def _read(self, page: int, window: Window) -> Decoded:
        if page not in self.decoded:
            self.decoded = {page: self._decode(page)}
        whole = self.decoded[page]
        alpha = None if whole.alpha is None else whole.alpha[window]
        return whole._replace(pixels=whole.pixels[window], alpha=alpha)

    def _decode(self, page: int) -> Decoded:
        picture: Image.Image = self.file
        picture.seek(page)
        if self.deep_colour:
            import imagecodecs  # Pillow cuts 16-bit colour to 8 bits

            pixels = imagecodecs.png_decode(self.path.read_bytes())
        else:
            # Pillow gives a GIF's first frame a palette and the others colours.
            if picture.mode == "CMYK" or (picture.format == "GIF" and len(self.header.sizes) > 1):
                picture = picture.convert("RGB")
            pixels = np.atleast_3d(np.asarray(picture))
        pixels = self.orientation.upright(pixels)
        if picture.mode == "P":
            return Decoded(pixels, palette=_used_colours(picture))
        alpha, lossy = None, "JPEG" if self.file.format in ("JPEG", "MPO") else None
        if pixels.shape[2] in (2, 4):
            pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if self.file.format == "WEBP" and _LOSSY_WEBP_FRAME.search(self.path.read_bytes()):
            pixels, lossy = _untinted(pixels), "WebP"
        if picture.mode == "I":  # 16-bit PGM
            pixels = pixels.astype(np.uint16)
        return Decoded(pixels, alpha, lossy=lossy, stretch=self.stretch)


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


def _used_colours(picture: Image.Image) -> np.ndarray:
    """The palette, with black for unused entries, which must not make a grey picture count as coloured."""
    palette, colours = np.zeros((256, 3), np.uint8), picture.getpalette() or []
    palette.flat[: len(colours)] = colours
    return palette * (np.array(picture.histogram()) > 0)[:, None]
