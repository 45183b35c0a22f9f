"""What a run does to each image."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor, nn

from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout, result_suffix
from torchtex.runs.identity import identity_of
from torchtex.runs.stamps import Stamp

MOST_WHOLE_PIXELS, TILE_SIDE = 1 << 23, 1024

Module = TypeVar("Module", bound=nn.Module)


class Job(nn.Module):
    """Images are scored in batches on the device, finished on the CPU, and written a tile at a time."""

    noun: str  # for its results
    finishes = False  # whether there is work for `finish`
    adapts = False  # whether `for_tiles` must see a page before its tiles are scored

    def __init__(self, *identity: object) -> None:
        super().__init__()
        self.identify(*identity)

    def identify(self, *identity: object) -> None:
        """`identity` is all that the results depend on, besides the images."""
        self.key = identity_of(type(self).__name__, *identity)

    def takes(self, bands: int) -> bool:
        """Whether images may have this many bands."""
        return True

    def suits(self, header: Header) -> bool:
        return self.takes(header.bands)

    def depth(self, header: Header) -> int:
        """The values in a pixel of the result."""
        return 1

    def layout(self, header: Header) -> Layout:
        return tiled_past(header, MOST_WHOLE_PIXELS, TILE_SIDE)

    def halo(self, header: Header) -> int:
        """The margin that a tile is read with."""
        raise NotImplementedError

    def suffix(self, path: Path, header: Header) -> str:
        return result_suffix(header)

    def for_tiles(self, raster: Raster, page: int) -> "Job":
        """A job that treats all the tiles of this page alike."""
        raise NotImplementedError

    def score(self, batch: Tensor) -> list[Tensor]:
        """The arguments of `finish`, or without that stage, the results alone."""
        raise NotImplementedError

    def finish(self, *scores: Tensor) -> Tensor:
        raise NotImplementedError

    def write(self, path: Path, tiles: Iterator[np.ndarray], header: Header, stamp: Stamp) -> None:
        raise NotImplementedError

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        """An RGB `(3, H, W)` overlay of a written result on a grey or RGB picture in [0, 1]."""
        raise NotImplementedError


def tiled_past(header: Header, most_pixels: int, side: int) -> Layout:
    whole = all(rows * columns <= most_pixels for rows, columns in header.sizes)
    return Layout(header.sizes, None if whole else side)


def own_copy(module: Module) -> Module:
    """On the CPU and ready to predict, whatever the caller does with theirs."""
    return copy.deepcopy(module).cpu().eval().requires_grad_(False)
