"""Writing results tile by tile, as PNG, TIFF, NumPy, NIfTI or Zarr files that end in a note."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from torchtex.files.atomic import MARK, replacing, seal
from torchtex.files.folders import is_zarr, suffix_of
from torchtex.files.layout import Layout, Result, Style
from torchtex.files.nifti import as_gzip_comment, write_nifti
from torchtex.files.raster import Header
from torchtex.files.tiff_results import write_tiff
from torchtex.files.zarr_results import ZarrResult, zarr_note

_NOTE_CHUNK = b"toRX"  # PNG editors must drop a chunk whose last letter is a capital
_MOST_NOTE_BYTES = 1 << 26
_MOST_PNG_DENSITY = (1 << 31) - 1  # pixels a metre


def result_suffix(source: Header) -> str:
    """For a label map or a picture: PNG, unless that would lose the source's pages, spacing or place."""
    if source.kind in ("NIfTI", "Zarr"):
        return dict(source.native).get("suffix", ".zarr")
    huge = source.kind != "picture" and source.pixels > 1 << 26
    calibrated = source.kind != "picture" and source.spacing
    return ".tif" if huge or calibrated or source.geotags or len(source.sizes) > 1 else ".png"


def write_result(
    path: Path,
    tiles: Iterable[np.ndarray],
    layout: Layout,
    source: Header,
    style: Style = Style(),  # noqa: B008
    note: Callable[[], str] = str,
) -> None:
    """Write `tiles`, which follow `layout.windows` page by page, so that the result lies on its `source`.

    The suffix of `path` chooses the format, and a TIFF is of the source's kind. It gets the source's axes,
    spacing and place, and the names and colours in `style`, as far as it can hold them:

        style = Style(no_data=255, class_names={1: "pore", 2: "grain"}, colours={1: 0xFF0000, 2: 0x0000FF})
        write_result(path.with_suffix(result_suffix(header)), tiles, Layout(header.sizes), header, style)

    `note` is called after the last tile. Its line and the mark end the file, so that editors drop both.
    """
    tiles = iter(tiles)
    first = next(tiles)
    result = Result(chain([first], tiles), first, layout, source, style)

    def ending() -> bytes:
        return f"\n{note()}\n{MARK}".encode()

    if is_zarr(path):
        _write_zarr(path, result, note)
        return
    suffix = suffix_of(path)
    with replacing(path) as file:
        if suffix == ".png":
            _write_png(file, result, ending)
        elif suffix == ".nii.gz":
            write_nifti(file, result, packed=True)
            file.write(as_gzip_comment(ending()))
        else:
            {".npy": _write_npy, ".nii": write_nifti}.get(suffix, write_tiff)(file, result)
            file.seek(0, 2)
            file.write(ending())
            if suffix != ".npy" and not style.planes:
                seal(file)


def write_png(path: Path, pixels: np.ndarray) -> None:
    sizes = (pixels.shape[:2],)
    write_result(path, [pixels], Layout(sizes), Header(sizes, 1))


def read_note(path: Path) -> bytes | None:
    """The note that ends a result, or None if there is no such file or note."""
    if is_zarr(path):
        return None if (text := zarr_note(path)) is None else text.encode()
    if not path.is_file():
        return None
    with path.open("rb") as file:
        size = file.seek(0, 2)
        for length in 1 << 12, _MOST_NOTE_BYTES:
            file.seek(max(size - length, 0))
            before, mark, after = file.read().rpartition(f"\n{MARK}".encode())
            if not mark or len(after) > 16:  # PNG's checksum and last chunk, gzip's checksum, or a seal
                return None
            _, whole, note = before.rpartition(b"\n")
            if whole:
                return note
    return None


def waiting_folder(path: Path, key: str | None = None) -> Path:
    """A hidden place for the parts of a result: the same for the same `key`, and with None, a new one."""
    names = path.name, secrets.token_hex(8) if key is None else key
    return path.with_name(
        ".{}-{}.blocks".format(*(hashlib.sha256(os.fsencode(n)).hexdigest()[:16] for n in names))
    )


def clear_waiting(path: Path) -> None:
    """Once a result is whole, no parts of it are needed, whichever run left them."""
    prefix = waiting_folder(path).name.partition("-")[0]
    for folder in list(path.parent.glob(f"{prefix}-*.blocks")):
        with suppress(OSError):  # moved first, so that a writer never sees half of its folder
            shutil.rmtree(folder.rename(waiting_folder(path)))


def _write_zarr(path: Path, result: Result, note: Callable[[], str]) -> None:
    tiles, _, layout, source, style = result
    folder, outer = waiting_folder(path), (1,) * len(source.page_shape)
    zarr = ZarrResult(
        folder / "zarr", source, (*outer, *(layout.side or side for side in layout.sizes[0])), style
    )
    try:
        for page, place in enumerate(np.ndindex(source.page_shape)):
            for window, tile in zip(layout.windows(page), tiles, strict=False):
                block = tile.reshape(*tile.shape[: style.planes], *outer, *tile.shape[style.planes :])
                if not zarr.write((*(slice(i, i + 1) for i in place), *window), block):
                    raise ValueError(f"another run has written {path} meanwhile")
        zarr.finish(path, note())
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    clear_waiting(path)


def _write_png(file: BinaryIO, result: Result, ending: Callable[[], bytes]) -> None:
    tiles, first, layout, source, style = result
    pixels = np.empty((*layout.sizes[0], *first.shape[2:]), first.dtype)
    for window, tile in zip(layout.windows(0), tiles, strict=True):
        pixels[window] = tile
    picture, chunks, dpi = Image.fromarray(pixels), PngImagePlugin.PngInfo(), None
    if (palette := style.palette(first)) is not None:
        picture.putpalette(palette.tobytes())
    if style.class_names:
        chunks.add_itxt("classes", json.dumps(dict(style.class_names), ensure_ascii=False))
    if (
        source.spacing
        and source.spacing.unit
        and all(1 / _MOST_PNG_DENSITY < side < 0.01 for side in source.spacing.to("m")[:2])
    ):
        dpi = [1 / side for side in source.spacing.to("in")[1::-1]]
    chunks.add(_NOTE_CHUNK, ending(), after_idat=True)
    picture.save(file, "PNG", pnginfo=chunks, compress_level=1, dpi=dpi)


def _write_npy(file: BinaryIO, result: Result) -> None:
    if len(set(result.layout.sizes)) > 1:
        raise ValueError("its pages differ in size, which one array cannot hold; use --format tif")
    shape = *result.source.page_shape, *result.page_shape(0)
    header = {"descr": result.first.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    result.fill(file, file.tell(), range(len(result.layout.sizes)))
