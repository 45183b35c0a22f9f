"""Opening image files. The suffix chooses the library."""

import stat
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchtex.files.folders import IMAGE_SUFFIXES, is_tiff
from torchtex.files.pictures import Picture
from torchtex.files.raster import Decoded, Header, Raster, reading
from torchtex.files.tiffs import Tiff


def open_raster(path: Path, stack: bool = False) -> Raster:
    """With `stack`, a TIFF's layers are pages rather than bands."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise ValueError(f"{path} is not a known kind of image; the kinds are {', '.join(IMAGE_SUFFIXES)}")
    if not stat.S_ISREG(path.stat().st_mode):  # which also keeps a missing file from counting as damaged
        raise ValueError(f"{path} is not a file")
    with reading(path):
        return Tiff(path, stack) if is_tiff(path) else Picture(path)


def decode(path: Path, page: int | None = None) -> Decoded:
    """One page of a stack, or with None, a file's only image."""
    with open_raster(path, stack=page is not None) as raster:
        count = len(raster.header.sizes)
        if page is None and count > 1:
            raise ValueError(f"cannot read {path}: it is a stack of {count} pages; choose one with page=")
        if page not in (None, *range(count)):
            raise ValueError(f"page must be from 0 to {count - 1} in {path}, got {page!r}")
        return raster.read(page or 0)


def decode_pages(path: Path, stack: bool) -> Iterator[Decoded]:
    with open_raster(path, stack) as raster:
        yield from map(raster.read, range(len(raster.header.sizes)))


def read_header(path: Path, stack: bool = False) -> Header:
    with open_raster(path, stack) as raster:
        return raster.header


def warn_of_layers(paths: Sequence[Path]) -> None:
    """For files whose unnamed layers were taken as bands, though pages would have done as well."""
    if paths:
        files = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else paths[0]
        message = f"the unnamed layers of {files} are taken as bands; if they are pages, pass --stack"
        warnings.warn(message, stacklevel=2)
