"""Keeping every core and the GPU busy.

Each worker process takes a few small files, or some tiles of a large one. It decodes, scores, cuts and
encodes them. With a GPU, it has this process do the scoring. With no workers, threads take their place.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain, groupby
from typing import Any, Self, TypeVar

import torch

from torchtex.files.raster import Header
from torchtex.runs.blocks import Blocks
from torchtex.runs.device import BATCH_VALUES, Device, Tray
from torchtex.runs.engine import Engine, power_of_two
from torchtex.runs.job import Job, Task
from torchtex.runs.parallel import as_done, chunks, ordered_map
from torchtex.runs.pieces import (
    Piece,
    cause_of,
    computed,
    failed,
    in_batches,
    pieces_of,
    studied,
    with_digest,
)
from torchtex.runs.workers import Ask, Workers
from torchtex.runs.writing import Failure, attempt, write_outputs

CPU_BATCH, GPU_BATCH = 1 << 18, 1 << 23  # pixels
MOST_FILES_A_GROUP = 64
LARGE_FILES_AT_ONCE = 3

Item = TypeVar("Item")
Result = TypeVar("Result")

_own = threading.local()  # each worker's or thread's `engine`


class Pipeline:
    def __init__(self, job: Job, gpu: torch.device | None, threads: int, processes: int) -> None:
        self.job, self.gpu, self.width = job, gpu, (processes or threads) + 2
        self.feeder = ThreadPoolExecutor(1)  # one call at a time, since each may use all of PyTorch's threads
        self.device = Device(job, gpu, self.feeder) if gpu else None
        self.workers = None
        if processes:  # forked before there are threads
            trays = [Tray() if gpu else None for _ in range(processes)]
            self.workers = Workers(
                trays, partial(_start_worker, job), self.device.answer if self.device else None
            )
        self.threads = ThreadPoolExecutor(self.width, initializer=self._start_thread)
        self.writers = ThreadPoolExecutor(LARGE_FILES_AT_ONCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pools = [pool for pool in (self.writers, self.threads, self.feeder, self.workers) if pool]
        for wait in False, True:
            for pool in pools:
                pool.shutdown(wait, cancel_futures=True)

    def run(self, tasks: Sequence[Task], advance: Callable[[int], object]) -> Iterator[tuple[Task, Failure]]:
        """Each task as it ends, with the cause if it failed. Any thread may tell `advance` of pixels."""
        small: list[Task] = []
        large: list[Task] = []
        for task in tasks:
            (large if self.job.is_large(task.header) else small).append(task)
        for (group, _), failures in self.map(partial(_whole_files, self.gpu), self._grouped(small)):
            advance(sum(task.header.pixels for task in group))
            yield from zip(group, failures, strict=True)
        yield from as_done(self.writers, partial(self._large_file, advance), large, LARGE_FILES_AT_ONCE)

    def map(
        self, function: Callable[[Engine, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with `function(engine, item)`, as it ends."""
        return as_done(self.workers or self.threads, partial(_with_engine, function), items, self.width)

    def _start_thread(self) -> None:
        def on_cpu(function: Callable[..., Result], *arguments: Any) -> Result:
            return self.feeder.submit(function, *arguments).result()

        _own.engine = Engine(self.job, self.device.score if self.device else None, on_cpu)

    def _grouped(self, tasks: Sequence[Task]) -> Iterator[tuple[Sequence[Task], int]]:
        """A batch's worth of files of one shape, with the pixels in a batch."""

        def shape(task: Task) -> tuple:
            return task.header.sizes, task.header.bands

        for _, same in groupby(sorted(tasks, key=shape), shape):
            alike = list(same)
            pixels = self._batch_pixels(alike[0])
            share = len(tasks) // self.width  # so that a few files still keep every worker busy
            count = power_of_two(min(pixels // alike[0].header.pixels, share, MOST_FILES_A_GROUP))
            yield from ((group, pixels) for group in chunks(alike, count))

    def _batch_pixels(self, task: Task) -> int:
        values = max(self.job.depth(task.header), task.header.bands)
        return min(GPU_BATCH if self.device else CPU_BATCH, BATCH_VALUES // values)

    def _large_file(self, advance: Callable[[int], object], task: Task) -> Failure:
        pool: Executor = self.workers if self.workers and not self.job.bulky else self.threads
        left = task.header.pixels

        def study(task: Task, page: int) -> Any:
            return pool.submit(_with_engine, studied, task, page).result()

        def counted(batch: list[Piece]) -> list[Piece]:
            nonlocal left
            left -= (pixels := sum(piece.pixels for piece in batch))
            advance(pixels)
            return batch

        try:
            task = with_digest(task)
            blocks = Blocks(self.job, task) if self.job.block(task.header) else None
        except (OSError, ValueError) as error:
            return ValueError(cause_of(error))
        parts = blocks.due if blocks else self.job.parts(task.header)
        apart = pool is self.workers and _decodes_apart(self.job, task.header)
        batches = in_batches(pieces_of(self.job, task, parts, study, not apart), self._batch_pixels(task))
        ahead = self.width if pool is self.workers else 2
        done = chain.from_iterable(
            map(counted, ordered_map(pool, partial(_with_engine, computed), batches, ahead))
        )
        failure = attempt(blocks.write if blocks else partial(write_outputs, self.job), done)
        advance(left)
        return failure


def _decodes_apart(job: Job, header: Header) -> bool:
    """Whether each worker can read its own parts. Of a PNG or of strips, all would decode the same rows."""
    if header.kind in ("picture", "NIfTI"):
        return False
    return header.kind == "Zarr" or header.tiled or not job.layout(header).side


def _start_worker(job: Job, tray: Tray | None, ask: Ask) -> None:
    torch.set_num_threads(1)
    _own.engine = Engine(job, partial(tray.score, ask) if tray else None)


def _with_engine(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(_own.engine, *arguments)


def _whole_files(
    gpu: torch.device | None, engine: Engine, group: tuple[Sequence[Task], int]
) -> list[Failure]:
    job, (tasks, batch_pixels) = engine.job, group
    if not job.piecewise:
        return [engine.on_cpu(_made, job, task, gpu) for task in tasks]

    def pieces(task: Task) -> Iterable[Piece]:
        try:
            return pieces_of(job, with_digest(task), job.parts(task.header), partial(studied, engine))
        except OSError as error:
            return [failed(task, error)]

    batches = in_batches(chain.from_iterable(map(pieces, tasks)), batch_pixels)
    done = chain.from_iterable(map(partial(computed, engine), batches))
    files = groupby(done, lambda piece: piece.task.path)
    return [attempt(partial(write_outputs, job), pieces) for _, pieces in files]


def _made(job: Job, task: Task, gpu: torch.device | None) -> Failure:
    try:
        job.make(with_digest(task), gpu)
    except (ValueError, FileNotFoundError, MemoryError) as error:
        return ValueError(cause_of(error))
    return None
