"""The images that are painted on, each with its strokes."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile

from torchtex._arrays import image_tensor
from torchtex.files.atomic import replacing, signature
from torchtex.files.folders import find_files, is_zarr, without_suffix
from torchtex.files.pairs import leads
from torchtex.files.pixels import open_raster, read_header, settle
from torchtex.files.raster import Header, Layers

MOST_SHOWN_BANDS = 6  # of more, three are shown
STORED_TYPES = np.uint8, np.uint16, np.int16


class FilePixels:
    """A file as a `(C, H, W)` or `(C, D, H, W)` array, of which a window of one page is read at a time."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header, pages = path, header, len(header.sizes)
        self.shape = header.bands, *[pages] * (pages > 1), *header.sizes[0]

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        _, *page, rows, columns = key
        with open_raster(self.path, self.header.layers, placed=False) as raster:
            self._check(raster.header)
            window = raster.read(sum(page), (rows, slice(columns.start, columns.stop)))
        return window.floats()[..., :: columns.step]

    def shown(self) -> list[np.ndarray]:
        """Whole and as they are stored: one RGB array, or some of the bands."""
        with open_raster(self.path, self.header.layers, placed=False) as raster:
            self._check(raster.header)
            block = raster.read_block(tuple(slice(0, side) for side in self.header.shape))
        pixels = block.shown().reshape(*self.shape[1:], -1)
        if pixels.dtype.kind == "f" and block.missing is not None:
            pixels = np.where(block.missing.reshape(*self.shape[1:], -1), np.float32("nan"), pixels)
        count = pixels.shape[-1]
        if count == 3 and pixels.dtype == np.uint8 and not self.header.band_names:
            return [pixels]
        bands = range(count) if count <= MOST_SHOWN_BANDS else (5 * count // 6, count // 2, count // 6)
        return [np.ascontiguousarray(pixels[..., band]) for band in bands]

    def _check(self, header: Header) -> None:
        if (header.sizes, header.bands) != (self.header.sizes, self.header.bands):
            raise ValueError(f"{self.path} has changed in size since it was opened")


class BandPixels:
    """Arrays of one shape as the bands of one, without a copy."""

    def __init__(self, bands: Sequence[Any]) -> None:
        self.bands, self.shape = bands, (len(bands), *bands[0].shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        return np.concatenate([image_tensor(np.asarray(band[key[1:]])).numpy() for band in self.bands])

    def shown(self) -> list[np.ndarray]:
        return list(self.bands)

    def write(self, path: Path) -> None:
        bands = [np.asarray(band) for band in self.bands]
        if len({band.dtype for band in bands}) > 1 or bands[0].dtype not in STORED_TYPES:
            bands = [
                image_tensor(band.reshape(-1, band.shape[-1])).numpy().reshape(band.shape) for band in bands
            ]
        with replacing(path) as file:
            axes = {"axes": "CZYX" if len(self.shape) == 4 else "CYX"}
            tifffile.imwrite(file, np.stack(bands), ome=True, photometric="minisblack", metadata=axes)


class Picture:
    """`strokes` has the image's size. It holds each class's value, and 0 where nothing is painted."""

    def __init__(self, name: str, pixels: FilePixels | BandPixels, header: Header) -> None:
        self.name, self.pixels, self.header = name, pixels, header
        self.shape: tuple[int, ...] = pixels.shape[1:]
        self.strokes: np.ndarray | None = None  # until it is shown

    @classmethod
    def of_file(cls, name: str, path: Path, layers: Layers | None = None) -> Self:
        header = settle(path, read_header(path, layers))
        if len(set(header.sizes)) > 1:
            raise ValueError(f"the pages of {path} differ in size; save each as a file of its own")
        return cls(name, FilePixels(path.absolute(), header), header)

    @classmethod
    def of_bands(cls, name: str, bands: Sequence[Any]) -> Self:
        shapes = {tuple(band.shape) for band in bands}
        if len(shapes) > 1 or len(shape := shapes.pop()) not in (2, 3):
            given = " and ".join(" x ".join(map(str, band.shape)) for band in bands)
            raise ValueError(f"the bands of an image must have one shape, of 2 or 3 axes; got {given}")
        sizes, stack = (shape[-2:],) * (shape[0] if len(shape) == 3 else 1), len(shape) == 3
        return cls(name, BandPixels(bands), Header(sizes, len(bands), "OME", "Z" * stack, shape[:-2]))

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3 and self.header.has_slices and len(self.header.page_shape) == 1

    @property
    def version(self) -> tuple[Any, ...]:
        """It changes when the pixels do."""
        return self.pixels, signature(self.pixels.path) if isinstance(self.pixels, FilePixels) else None

    def digest(self) -> bytes:
        """Of the strokes, however they were edited. It is empty if there are none."""
        if self.strokes is None or not self.strokes.any():
            return b""
        return hashlib.sha1(np.ascontiguousarray(self.strokes).data, usedforsecurity=False).digest()


def pictures_in(inputs: Iterable[Path], layers: Layers | None = None) -> list[Picture]:
    """Those of files and folders, named so that `torchtex fit` pairs them with their masks."""
    pictures = []
    for given in inputs:
        folder = given.is_dir() and not is_zarr(given)
        for path in filter(leads, find_files(given)) if folder else [given]:
            name = without_suffix(path.relative_to(given if folder else given.parent)).as_posix()
            pictures.append(Picture.of_file(name.removesuffix(".ome"), path, layers))
    return pictures
