"""Reading volumes whole. `Raster.read_block` and `BlockResult` serve those that are larger than memory."""

import os
from pathlib import Path

import torch
from torch import Tensor

from torchtex.files.masks import mask_pages
from torchtex.files.pairs import header_as_pages
from torchtex.files.pixels import open_raster, read_header
from torchtex.files.raster import Header, Layers
from torchtex.files.spacing import Spacing


def read_volume(path: str | os.PathLike[str], layers: Layers | None = None) -> Tensor:
    """A float32 `(C, D, H, W)` volume from a TIFF stack, a NIfTI or an OME-Zarr, scaled as by `read_image`.

    The layers of a file with three axes are slices, unless it calls them colours or `layers` is "bands".
    """
    header = read_header(path := Path(path), layers)
    if header.unsure and header.page_axes:  # a fourth axis can only hold the bands
        header = read_header(path, "bands")
    elif not layers:
        header = header_as_pages(path)
    _check_one_volume(path, header)
    with open_raster(path, header.layers) as raster:
        volume = raster.read_block(tuple(slice(0, side) for side in header.shape)).floats()
    return torch.from_numpy(volume).reshape(len(volume), -1, *header.sizes[0])


def read_volume_mask(path: str | os.PathLike[str]) -> Tensor:
    """An int64 `(D, H, W)` mask of a volume, with the values that `read_mask` gives each slice."""
    header = header_as_pages(path := Path(path))
    _check_one_volume(path, header)
    return torch.stack([page.values for page in mask_pages(path, header.layers)])


def read_spacing(path: str | os.PathLike[str]) -> Spacing | None:
    """The size of a file's pixels or voxels, or None if it states none."""
    return read_header(Path(path)).spacing


def _check_one_volume(path: Path, header: Header) -> None:
    count = len(header.sizes)
    if count > 1 and not (header.has_slices and header.page_shape[-1] == count):
        raise ValueError(
            f"{path} is not one volume: its axes are {header.axes}, of shape {header.shape}"
            + ", and its pages differ in size" * (len(set(header.sizes)) > 1)
        )
