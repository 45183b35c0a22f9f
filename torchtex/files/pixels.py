"""Decoding image files. The suffix chooses the library."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageOps

from torchtex.files.folders import IMAGE_SUFFIXES

_ORIENTATIONS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels.swapaxes(0, 1), 2),
    8: np.rot90,
}


class Decoded(NamedTuple):
    """A file's upright pixels `(H, W, C)` as stored, and what it says of them."""

    pixels: np.ndarray
    alpha: np.ndarray | None = None  # (H, W, 1)
    palette: np.ndarray | None = None  # (N, 3) in 8 bits
    white_is_zero: bool = False
    no_data: float | None = None


def decode(path: Path) -> Decoded:
    suffix = path.suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise ValueError(f"{path} is not a known kind of image; the kinds are {', '.join(IMAGE_SUFFIXES)}")
    path.stat()  # a missing file is not a damaged one
    try:
        return _decode_tiff(path) if suffix in (".tif", ".tiff") else _decode_picture(path)
    except Exception as error:  # decoders raise all sorts on damaged files
        raise ValueError(f"cannot read {path}: {error}") from error


def _decode_picture(path: Path) -> Decoded:
    with Image.open(path) as file:
        if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:
            raise ValueError("it holds several frames; save them as separate images")
        if file.format == "PNG" and ";16" in str(file.tile[0].args) and file.mode in ("RGB", "RGBA"):
            import imagecodecs  # Pillow cuts 16-bit colour to 8 bits

            turn = _ORIENTATIONS[file.getexif().get(0x0112, 1)]
            return _without_alpha(turn(imagecodecs.png_decode(path.read_bytes())))
        picture = ImageOps.exif_transpose(file)
    pixels = np.atleast_3d(np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture))
    if picture.mode == "P":
        palette, colours = np.zeros((256, 3), np.uint8), picture.getpalette() or []
        palette.flat[: len(colours)] = colours
        return Decoded(pixels, palette=palette)
    return _without_alpha(pixels.astype(np.uint16) if picture.mode == "I" else pixels)  # "I" is 16-bit PGM


def _without_alpha(pixels: np.ndarray) -> Decoded:
    return Decoded(pixels[..., :-1], pixels[..., -1:]) if pixels.shape[2] in (2, 4) else Decoded(pixels)


def _decode_tiff(path: Path) -> Decoded:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        if any(other.shape == series.shape for other in tiff.series[1:]):
            raise ValueError(f"it is a stack of {len(tiff.series)} pages; save them as separate images")
        page, pixels = series.keyframe, _bands_last(series.asarray(), series.axes)
        pixels = _ORIENTATIONS[int(page.tags.valueof("Orientation", 1))](pixels)
        colours = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        no_data = page.nodata if "GDAL_NODATA" in page.tags else None
    # Writers mark the fourth band of a satellite tile as alpha too, so only an on-off band counts as one.
    alpha, marked = None, page.extrasamples and page.extrasamples[-1] and pixels.dtype.kind == "u"
    if marked and np.isin(pixels[..., -1], (0, np.iinfo(pixels.dtype).max)).all():
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED and pixels.dtype == np.uint8:
        inks = Image.frombytes("CMYK", pixels.shape[1::-1], pixels[..., :4].tobytes())
        pixels = np.asarray(inks.convert("RGB"))
    palette = None if colours is None else (colours.T >> 8).astype(np.uint8)
    return Decoded(pixels, alpha, palette, page.photometric == tifffile.PHOTOMETRIC.MINISWHITE, no_data)


def _bands_last(pixels: np.ndarray, axes: str) -> np.ndarray:
    if axes == "QYX":  # an array saved with no word on its axes: its bands are at the shorter end
        axes = "YXC" if pixels.shape[2] < min(pixels.shape[:2]) else "CYX"
    bands = [axis for axis, size in zip(axes, pixels.shape, strict=True) if axis not in "YX" and size > 1]
    if bands not in ([], ["S"], ["C"]):
        raise ValueError(f"it is a stack of shape {pixels.shape}; save its pages as separate images")
    pixels = np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))
    return pixels.reshape(*pixels.shape[:2], -1)
