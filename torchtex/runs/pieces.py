"""From files to encoded results: read in pieces, as they are stored, and computed in batches."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from torchtex._tiles import Tile
from torchtex.files.pixels import open_raster
from torchtex.files.raster import Decoded, Raster, lengths, scattered
from torchtex.runs.engine import Engine, power_of_two
from torchtex.runs.job import Encoded, Job, Part, Scale, Task
from torchtex.runs.stamps import input_digest

SENT_AS_STORED = "uint8", "int8", "uint16", "int16", "float32"
SAMPLES = 8
UNREADABLE = ValueError, OSError, MemoryError

_kept_open = lru_cache(4)(open_raster)  # in workers, which get many parts of a few files


class Stored(NamedTuple):
    pixels: np.ndarray  # with the bands first
    scale: Scale


class Piece(NamedTuple):
    """A page, or a tile of one. The cause of a failure travels in place of the data."""

    task: Task
    page: int
    tile: Tile
    data: Stored | Encoded | str | None  # None if whoever computes it is to read it
    variant: bytes = b""

    @property
    def shape(self) -> tuple[int, ...]:
        return lengths(self.tile.padded)

    @property
    def pixels(self) -> int:
        """Without the halo."""
        return math.prod(lengths(self.tile.core))

    def encoded(self) -> Encoded:
        if not isinstance(self.data, Encoded):
            raise ValueError(self.data)
        return self.data


def pieces_of(
    job: Job, task: Task, parts: Sequence[Part], study: Callable[[Task, int], Any], read: bool = True
) -> Iterator[Piece]:
    try:
        with opened(task) as raster:
            if len(parts) == 1 and not job.is_large(task.header):  # which is decoded only once
                job.check([decoded := read_part(raster, parts[0])])
                yield Piece(task, *parts[0], stored(decoded))
                return
            job.check(samples_of(raster))
            for page, tiles in groupby(parts, lambda part: part[0]):
                found = study(task, page) if job.adapts and job.is_tiled(task.header) else None
                for part in tiles:
                    variant = b"" if found is None else pickle.dumps(job.for_tile(found, part[1]))
                    yield Piece(task, *part, stored(read_part(raster, part)) if read else None, variant)
    except UNREADABLE as error:
        yield failed(task, error)


def failed(task: Task, error: BaseException) -> Piece:
    return Piece(task, 0, Tile((), (), ()), cause_of(error))


def with_digest(task: Task) -> Task:
    """Before the pixels are read: if the file changes meanwhile, the next run sees that it did."""
    digest = input_digest(task.path, task.header)
    outputs = {name: (path, stamp._replace(digest=digest)) for name, (path, stamp) in task.outputs.items()}
    return task._replace(outputs=outputs)


def opened(task: Task) -> Raster:
    raster = open_raster(task.path, task.header.layers)
    if raster.header.sizes != task.header.sizes:
        raster.close()
        raise ValueError("it changed during the run")
    return raster


def read_part(raster: Raster, part: Part) -> Decoded:
    number, (_, box, _) = part
    if len(box) == 2:
        return raster.read(number, (box[0], box[1]))
    place = np.unravel_index(number, raster.header.page_shape[:-1])
    block, volume = raster.read_block((*(slice(int(i), int(i) + 1) for i in place), *box)), (0,) * len(place)
    return block._replace(
        pixels=block.pixels[volume], missing=None if block.missing is None else block.missing[volume]
    )


def samples_of(raster: Raster) -> Iterator[Decoded]:
    """Windows from all over a file. None is read until it is asked for."""
    yield from (raster.read(*place) for place in islice(scattered(raster.header.sizes), SAMPLES))


def stored(decoded: Decoded) -> Stored:
    scale = Scale.of(decoded)
    if decoded.missing is None and scale.dtype in SENT_AS_STORED:
        return Stored(np.moveaxis(decoded.shown(), -1, 0), scale)
    return Stored(decoded._replace(offset=0, divisor=1).floats(), scale)


def studied(engine: Engine, task: Task, page: int) -> Any:
    with opened(task) as raster:
        return engine.on_cpu(engine.job.study, raster, page)


def in_batches(pieces: Iterable[Piece], most_pixels: int) -> Iterator[list[Piece]]:
    """Runs of pieces that have one variant and shape, up to so many pixels."""
    for (_, shape), alike in groupby(pieces, lambda piece: (piece.variant, piece.shape)):
        batch, most = [], power_of_two(most_pixels // math.prod(shape))
        for piece in alike:
            batch.append(piece)
            if len(batch) == most:
                yield batch
                batch = []
        if batch:
            yield batch


def computed(engine: Engine, batch: list[Piece]) -> list[Piece]:
    """The pieces with their results, less the halos."""
    if batch[0].data is None:
        batch = _read(batch)
    kinds: dict[tuple, dict[int, np.ndarray]] = defaultdict(dict)
    for index, piece in enumerate(batch):
        if isinstance(piece.data, Stored):
            pixels = engine.variant(piece.variant).masked(piece.data.pixels, piece.tile)
            kinds[piece.data.scale, pixels.dtype, pixels.shape][index] = pixels
    for (scale, *_), images in kinds.items():
        for index, outcome in zip(
            images, engine.compute(batch[0].variant, scale, [*images.values()]), strict=True
        ):
            task, page, tile, *_ = batch[index]
            if isinstance(outcome, str):
                batch[index] = Piece(task, page, tile, outcome)
            else:
                results = {name: _core(array, tile) for name, array in outcome.items()}
                batch[index] = Piece(task, page, tile, engine.job.encode(results, task.header))
    return batch


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return getattr(error, "strerror", None) or str(error)


def _core(array: np.ndarray, tile: Tile) -> np.ndarray:
    """A job may have left out the halo along some axes already."""
    axes = zip(tile.inner, lengths(tile.core), array.shape[-len(tile.core) :], strict=True)
    inner: Any = ..., *(slice(None) if side == length else span for span, length, side in axes)
    return array[inner]


def _read(batch: list[Piece]) -> list[Piece]:
    task = batch[0].task
    try:
        raster = _kept_open(task.path, task.header.layers)
        return [piece._replace(data=stored(read_part(raster, (piece.page, piece.tile)))) for piece in batch]
    except UNREADABLE as error:
        return [failed(task, error)]
