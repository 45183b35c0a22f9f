"""Opening image files. The suffix chooses the library."""

import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from torchtex.files.decoded import Decoded
from torchtex.files.folders import IMAGE_SUFFIXES, is_tiff, is_zarr, suffix_of
from torchtex.files.nifti import Nifti
from torchtex.files.pictures import Picture
from torchtex.files.raster import UNSURE, Header, Layers, Raster
from torchtex.files.tiffs import Tiff
from torchtex.files.zarrs import Zarr

READERS: dict[str, type[Raster]] = {".nii": Nifti, ".nii.gz": Nifti, ".zarr": Zarr}
READINGS: tuple[Layers, ...] = "pages", "bands", "bands-last"


def open_raster(path: Path, layers: Layers | None = None, placed: bool = True) -> Raster:
    """Unless `placed`, the header may lack a map's spacing and place, which take GDAL a millisecond."""
    if (suffix := suffix_of(path)) not in IMAGE_SUFFIXES:
        raise ValueError(f"{path} is not a known kind of image; the kinds are {', '.join(IMAGE_SUFFIXES)}")
    mode = path.stat().st_mode  # which also keeps a missing file from counting as damaged
    if not (stat.S_ISDIR if is_zarr(path) else stat.S_ISREG)(mode):
        raise ValueError(f"{path} is not a {'folder' if is_zarr(path) else 'file'}")
    return READERS.get(suffix, Tiff if is_tiff(path) else Picture)(path, layers, placed)


def read_header(path: Path, layers: Layers | None = None) -> Header:
    with open_raster(path, layers) as raster:
        return raster.header


def settle(path: Path, header: Header, suits: Callable[[Header], bool] = lambda _: True) -> Header:
    """The header of the one way to read a file that `suits` a job. Open it with that header's `layers`.

    An `unsure` file that suits in several ways, or in none, is refused. An RGB file is taken as grey if only
    that suits, and is then refused on opening, unless its colour is no more than a micrograph's captions.

        header = settle(path, read_header(path), lambda header: header.bands == model.channels)
        with open_raster(path, header.layers) as raster: ...
    """
    if header.unsure:
        readings = []
        for layers in READINGS:
            with suppress(ValueError):  # past a limit
                readings.append(read_header(path, layers))
        # A format that has no bands last gives the same reading twice.
        distinct = {
            (one.shape, one.page_axes, one.bands, one.layers == "pages"): one for one in readings[::-1]
        }
        if len(suitable := list(filter(suits, distinct.values()))) != 1:
            raise ValueError(f"cannot read {path}: {UNSURE}")
        return suitable[0]
    if header.bands == 3 and not header.stackable and not suits(header):
        grey = header._replace(bands=1, band_names=(), layers="grey")
        return grey if suits(grey) else header
    return header


def decode(path: Path, page: int | None = None, layers: Layers | None = None) -> Decoded:
    """One page of a stack, or with None, a file's only image."""
    with open_raster(path, layers or (None if page is None else "pages"), placed=False) as raster:
        header, count = raster.header, len(raster.header.sizes)
        if header.unsure and count == 1 and header.bands < min(header.sizes[0]):
            return decode(path, layers="bands")  # one image is asked for, and that is how the array lies
        if page is None and count > 1:
            raise ValueError(f"cannot read {path}: it is a stack of {count} pages; choose one with page=")
        if page not in (None, *range(count)):
            raise ValueError(f"page must be from 0 to {count - 1} in {path}, got {page!r}")
        return raster.read(page or 0)


def decode_pages(path: Path, layers: Layers | None) -> Iterator[Decoded]:
    with open_raster(path, layers) as raster:
        yield from map(raster.read, range(len(raster.header.sizes)))
