"""What a run does to each image."""

import copy
import math
import pickle
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._tiles import Tile, tiles
from torchtex.files.pixels import read_header, settle
from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout, Style, result_suffix
from torchtex.files.spacing import Spacing
from torchtex.runs.identity import identity_of
from torchtex.runs.stamps import Stamp
from torchtex.runs.survey import Survey

MOST_WHOLE_PIXELS, TILE_SIDE = 1 << 23, 1024

Part = tuple[int, Tile]  # the number of a page or a volume, and a tile of it
Arrays = dict[str, np.ndarray]
Tensors = dict[str, Tensor]
Module = TypeVar("Module", bound=nn.Module)


class Task(NamedTuple):
    """An input, and its outputs that are due."""

    path: Path
    header: Header
    outputs: dict[str, tuple[Path, Stamp]]  # their digests are empty until the file is read
    share: tuple[int, int] = 0, 1  # this rank, and the number that share its blocks


class Scale(NamedTuple):
    """What the values of a file mean. They travel as they are stored, and are scaled on the device."""

    dtype: str
    offset: float
    divisor: float

    @classmethod
    def of(cls, decoded: Decoded) -> "Scale":
        stored = decoded.pixels if decoded.palette is None else decoded.palette
        return cls(stored.dtype.name, decoded.offset, decoded.divisor)

    def apply(self, stored: Tensor) -> Tensor:
        """As `Decoded.floats`. A GPU would divide by a number through its reciprocal, and round otherwise."""
        batch = stored.float() - self.offset if self.offset else stored.float()
        return batch if self.divisor == 1 else batch / batch.new_full((), self.divisor)


class Encoded(NamedTuple):
    """A tile of each output as its file takes it, and counts to add up over the page."""

    pixels: Arrays
    tally: Counter[str]


class Job(nn.Module):
    """Images are scored in batches on the device, finished and encoded on the CPU, and written in tiles."""

    noun: str  # for its results
    finishes = False  # whether `score` leaves work for `finish`
    adapts = False  # whether `study` must see a page before its tiles are scored
    found: Any = None  # by `study`
    bulky = False  # whether its results take longer to send from a worker than to compute
    correctable = True  # whether people edit its results
    piecewise = True  # or else `make` does all the work on a file
    regions: Path | None = None  # a folder that holds no inputs, but goes with them
    notes: Sequence[str] = ()  # what it chose, for the user

    def __init__(self, *identity: object) -> None:
        super().__init__()
        self.identify(*identity)

    def identify(self, *identity: object) -> None:
        """`identity` is all that the results depend on, besides the images."""
        self.key = identity_of(type(self).__name__, *identity)

    def for_inputs(self, survey: Survey) -> "Job":
        """The job with whatever it must choose once for a whole run."""
        return self

    def with_probabilities(self) -> "Job":
        raise ValueError("probabilities come only from a fitted model")

    def takes(self, bands: int) -> bool:
        """Whether images may have this many bands."""
        return True

    def suits(self, header: Header) -> bool:
        return self.takes(header.bands)

    def settled(self, path: Path, header: Header, spacing: Spacing | None = None) -> Header:
        """How a file is to be read, with the `spacing` that the user states. A `ValueError` refuses it."""
        if header.unsure and spacing and spacing.z and not header.page_axes:  # only slices have a depth
            header = read_header(path, "pages")
        header = settle(path, header, self.suits)
        if spacing and not spacing.z and (own := header.spacing) and own.z and own.unit:
            spacing = spacing._replace(z=own.to(spacing.unit).z)
        return header._replace(spacing=spacing or header.spacing)

    def suffix(self, path: Path, header: Header) -> str:
        return result_suffix(header)

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        """With all that is known before the result is made."""
        return plain

    def depth(self, header: Header) -> int:
        """The values that `score` gives for a pixel."""
        return 1

    def slices(self, header: Header) -> int | None:
        """In each volume, if the file is taken as volumes and not as pages."""
        return None

    def layout(self, header: Header) -> Layout:
        return tiled_past(header, MOST_WHOLE_PIXELS, TILE_SIDE)

    def is_tiled(self, header: Header) -> bool:
        return self.layout(header).side is not None

    def is_large(self, header: Header) -> bool:
        """Whether several workers share a file."""
        return self.piecewise and (self.is_tiled(header) or header.pixels > MOST_WHOLE_PIXELS)

    def halo(self, header: Header) -> int:
        """The margin that a tile is read with."""
        raise NotImplementedError

    def parts(self, header: Header) -> list[Part]:
        """Each page's tiles, in the order of the layout."""
        side = self.layout(header).side
        halo = self.halo(header) if side else 0
        tiled = {size: list(tiles(size, (side, side) if side else size, halo)) for size in set(header.sizes)}
        return [(page, tile) for page, size in enumerate(header.sizes) for tile in tiled[size]]

    def block(self, header: Header) -> tuple[int, ...] | None:
        """The sides of the parts, if each is to be kept as it is done."""
        if header.kind != "Zarr" or not self.is_large(header):
            return None
        side = self.layout(header).side
        return (side, side) if side else header.sizes[0]

    def make(self, task: Task, device: torch.device | None) -> None:
        raise NotImplementedError

    def check(self, samples: Iterable[Decoded]) -> None:
        """Refuse a file by some of its values. This is done on the host, so that the device never waits."""

    def study(self, raster: Raster, page: int) -> Any:
        """What all the tiles of a page or a volume must know of the whole."""
        raise NotImplementedError

    def for_tile(self, found: Any, tile: Tile) -> Any:
        """What one tile is sent of it."""
        return found

    def knowing(self, found: Any) -> "Job":
        """The job for tiles, given what they were sent."""
        job = copy.copy(self)
        job.found = found
        return job

    def masked(self, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        """A tile's stored pixels, with NaN wherever the job has found no image."""
        return pixels

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        """The results of a batch that is scaled already, or the arguments of `finish`."""
        raise NotImplementedError

    def finish(self, scores: Tensors) -> Tensors:
        raise NotImplementedError

    def encode(self, results: Arrays, header: Header) -> Encoded:
        return Encoded(results, Counter())

    def style(self, output: str, header: Header, first: np.ndarray | None = None) -> Style:
        """Of an output. Its first tile is given unless it comes in blocks."""
        return Style()

    def tallied(self, stamp: Stamp, tallies: Sequence[Counter[str]], style: Style) -> Stamp:
        """With what was counted in each page of the result."""
        return stamp

    def conclude(self, survey: Survey) -> None:
        """Once this rank's results are written."""

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        """An RGB `(3, H, W)` overlay of a written result on a grey or RGB picture in [0, 1]."""
        raise NotImplementedError


@torch.no_grad()
def score_stored(job: Job, stored: Tensor, scale: Scale) -> Tensors:
    with torch.autocast("cpu", enabled=False):  # a forked worker inherits its parent's
        return job.score(scale.apply(stored), scale)


def varied(job: Job, variant: bytes) -> Job:
    """A `variant` is what a tile is sent, pickled; or empty, for a whole image."""
    return job.knowing(pickle.loads(variant)) if variant else job


def tiled_past(header: Header, most_pixels: int, side: int) -> Layout:
    whole = all(rows * columns <= most_pixels for rows, columns in header.sizes)
    return Layout(header.sizes, None if whole else side)


def volume_parts(header: Header, sides: Sequence[int], halo: int | Sequence[int]) -> list[Part]:
    blocks = list(tiles(header.shape[-3:], sides, halo))
    return [(volume, block) for volume in range(math.prod(header.page_shape[:-1])) for block in blocks]


def own_copy(module: Module) -> Module:
    """On the CPU and ready to predict, whatever the caller does with theirs."""
    return copy.deepcopy(module).cpu().eval().requires_grad_(False)
