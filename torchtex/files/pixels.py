"""Opening image files. The suffix chooses the library."""

import stat
from pathlib import Path

from torchtex.files.folders import IMAGE_SUFFIXES, is_tiff
from torchtex.files.pictures import Picture
from torchtex.files.raster import Decoded, Raster, reading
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


def count_pages(path: Path, stack: bool = False) -> int:
    with open_raster(path, stack) as raster:
        return len(raster.header.sizes)
