"""PNG, JPEG, BMP, GIF, PGM and WebP files, through Pillow. A page is decoded whole."""

from pathlib import Path

import numpy as np
from PIL import Image

from torchtex.files.raster import Decoded, Header, Orientation, Raster, Window

_ORIENTATION_TAG = 0x0112


class Picture(Raster):
    def __init__(self, path: Path) -> None:
        try:
            self.file = file = Image.open(path)
        except Image.DecompressionBombError:
            most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise ValueError(f"it is past the limit of {most:,} pixels; save it as a TIFF") from None
        self.path, self.close = path, file.close
        self.deep_colour = file.format == "PNG" and ";16" in str(file.tile[0].args) and "RGB" in file.mode
        # The base method reads the header alone, where PNG's own would decode the pixels.
        self.orientation = Orientation.from_tag(Image.Image.getexif(file).get(_ORIENTATION_TAG))
        frames = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)  # MPO adds previews to a JPEG
        bands = 1 if Image.getmodebase(file.mode) == "L" else 3
        self.header = Header((self.orientation.size(file.height, file.width),) * frames, bands)
        self.decoded: dict[int, Decoded] = {}

    def _read(self, page: int, window: Window) -> Decoded:
        if page not in self.decoded:
            self.decoded = {page: self._decode(page)}
        pixels, alpha, palette, *_ = self.decoded[page]
        return Decoded(pixels[window], None if alpha is None else alpha[window], palette)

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
        if pixels.shape[2] in (2, 4):
            return Decoded(pixels[..., :-1], pixels[..., -1:])
        return Decoded(pixels.astype(np.uint16) if picture.mode == "I" else pixels)  # "I" is 16-bit PGM


def _used_colours(picture: Image.Image) -> np.ndarray:
    """The palette, with black for unused entries, which must not make a grey picture count as coloured."""
    palette, colours = np.zeros((256, 3), np.uint8), picture.getpalette() or []
    palette.flat[: len(colours)] = colours
    return palette * (np.array(picture.histogram()) > 0)[:, None]
