"""Reading images and masks. The suffix chooses the decoder."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import Image, ImageOps
from torch import Tensor

from torchtex.files.folders import IMAGE_SUFFIXES

_TIFF_SUFFIXES = (".tif", ".tiff")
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


def read_image(path: str | os.PathLike[str]) -> Tensor:
    """A float32 `(C, H, W)` image. Integers are scaled to [0, 1] by their type's range; alpha is dropped."""
    pixels = _decode(Path(path), _image_pixels)
    image = np.ascontiguousarray(pixels.transpose(2, 0, 1), dtype=np.float32)
    if np.issubdtype(pixels.dtype, np.integer):
        limits = np.iinfo(pixels.dtype)
        image = (image - np.float32(limits.min)) / np.float32(limits.max - limits.min)
    return torch.from_numpy(np.require(image, requirements="W"))


def read_mask(path: str | os.PathLike[str]) -> Tensor:
    """An int64 `(H, W)` mask of the values as stored: a palette's indices, or a colour as 0xRRGGBB."""
    return read_mask_and_kind(path)[0]


def read_mask_and_kind(path: str | os.PathLike[str]) -> tuple[Tensor, bool]:
    """`read_mask`, and whether the file holds colours."""
    pixels = _decode(Path(path), _mask_pixels)
    if pixels.dtype.kind == "f" and not (np.isfinite(pixels) & (pixels == pixels.round())).all():
        raise ValueError(f"{path} is not a mask: it holds values that are not whole numbers")
    values = torch.from_numpy(pixels.astype(np.int64))
    if values.shape[2] == 1:
        return values[..., 0], False
    if values.shape[2] != 3 or pixels.dtype != np.uint8:
        raise ValueError(
            f"{path} is not a mask: it must be grey or 8-bit RGB, got {values.shape[2]} {pixels.dtype} bands"
        )
    return values[..., 0] << 16 | values[..., 1] << 8 | values[..., 2], True


def _decode(path: Path, decoder: Callable[[Path], np.ndarray]) -> np.ndarray:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise ValueError(f"{path} is not a known kind of image; the kinds are {', '.join(IMAGE_SUFFIXES)}")
    path.stat()  # a missing file is not a damaged one
    try:
        return np.atleast_3d(decoder(path))
    except Exception as error:  # decoders raise all sorts on damaged files
        raise ValueError(f"cannot read {path}: {error}") from error


def _image_pixels(path: Path) -> np.ndarray:
    if path.suffix.lower() in _TIFF_SUFFIXES:
        return _read_tiff(path, as_displayed=True)
    picture = _open_upright(path)
    if path.suffix.lower() == ".png" and picture.mode in ("RGB", "RGBA") and not picture.info.get("exif"):
        import imagecodecs  # Pillow cuts 16-bit colour to 8 bits

        pixels = imagecodecs.png_decode(path.read_bytes())
        return pixels[..., :1] if pixels.shape[2] == 2 else pixels[..., :3]
    if picture.mode == "I":  # 16-bit PGM
        return np.asarray(picture).astype(np.uint16)
    if picture.mode.startswith("I;16") or picture.mode == "F":
        return np.asarray(picture)
    if picture.mode in ("1", "L", "LA"):
        return np.asarray(picture.convert("L"))
    colours = np.asarray(picture.convert("RGBA"))[..., :3]
    return _grey_if_grey(colours) if picture.mode == "P" else colours


def _mask_pixels(path: Path) -> np.ndarray:
    if path.suffix.lower() in _TIFF_SUFFIXES:
        return _read_tiff(path, as_displayed=False)
    picture = _open_upright(path)
    pixels = np.asarray(picture)
    if picture.mode not in ("LA", "RGBA"):
        return pixels
    # Strokes on a clear layer: whatever colour hides under full transparency reads as 0.
    colours, drawn = pixels[..., :-1], pixels[..., -1:] > 0
    if not drawn.all() and (drawn & (colours == 0)).all(2).any():
        raise ValueError("its black strokes and its clear background would both be 0; draw in another colour")
    return colours * drawn


def _open_upright(path: Path) -> Image.Image:
    with Image.open(path) as picture:
        if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it holds several frames; save them as separate images")
        return ImageOps.exif_transpose(picture)


def _read_tiff(path: Path, *, as_displayed: bool) -> np.ndarray:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page, pixels = series.keyframe, _bands_last(series.asarray(), series.axes)
        pixels = _ORIENTATIONS[int(page.tags.valueof("Orientation", 1))](pixels)
        palette = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    # Writers mark the fourth band of a satellite tile as alpha too, so only an on-off band counts as one.
    marked = page.extrasamples and page.extrasamples[-1] and pixels.dtype.kind == "u"
    if marked and np.isin(pixels[..., -1], (0, np.iinfo(pixels.dtype).max)).all():
        pixels = pixels[..., :-1]
    if not as_displayed:
        return pixels
    if palette is not None:
        return _grey_if_grey((palette.T >> 8).astype(np.uint8)[pixels[..., 0].astype(np.intp)])
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        return 1 - pixels if pixels.dtype.kind == "f" else ~pixels
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED and pixels.dtype == np.uint8:
        return np.asarray(
            Image.frombytes("CMYK", pixels.shape[1::-1], pixels[..., :4].tobytes()).convert("RGB")
        )
    return pixels


def _bands_last(pixels: np.ndarray, axes: str) -> np.ndarray:
    if axes == "QYX":  # an array saved with no word on its axes: its bands are at the shorter end
        axes = "YXC" if pixels.shape[2] < min(pixels.shape[:2]) else "CYX"
    bands = [
        letter for letter, size in zip(axes, pixels.shape, strict=True) if letter not in "YX" and size > 1
    ]
    if bands not in ([], ["S"], ["C"]):
        raise ValueError(f"it is a stack of shape {pixels.shape}; save its pages as separate images")
    pixels = np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))
    return pixels.reshape(*pixels.shape[:2], -1)


def _grey_if_grey(colours: np.ndarray) -> np.ndarray:
    return colours[..., :1] if (colours == colours[..., :1]).all() else colours
