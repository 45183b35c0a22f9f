"""Keeping every core and the GPU busy.

Each worker process takes a few small files, or some tiles of a large one. It decodes, scores, cuts and
encodes them. With a GPU, it has this process do the scoring. With no workers, threads take their place.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Any, Self, TypeVar

import torch

from torchtex.runs.device import BATCH_VALUES, Device, Tray
from torchtex.runs.engine import Engine, power_of_two
from torchtex.runs.job import MOST_WHOLE_PIXELS, Job, Task
from torchtex.runs.parallel import as_done, chunks, ordered_map
from torchtex.runs.pieces import Piece, computed, in_batches, pieces_of, variant_for
from torchtex.runs.workers import Ask, Workers
from torchtex.runs.writing import Failure, write_pieces

CPU_BATCH, GPU_BATCH = 1 << 18, 1 << 22  # pixels
MOST_FILES_A_GROUP = 64
LARGE_FILES_AT_ONCE = 3

Item = TypeVar("Item")
Result = TypeVar("Result")

_own = threading.local()  # each worker's or thread's `engine`


class Pipeline:
    def __init__(self, job: Job, gpu: torch.device | None, threads: int, processes: int) -> None:
        self.job, self.width = job, (processes or threads) + 2
        self.feeder = ThreadPoolExecutor(1)  # one call at a time, since each may use all of PyTorch's threads
        self.device = gpu and Device(job, gpu, self.feeder)
        self.workers = None
        if processes:  # forked before there are threads
            trays = [gpu and Tray() for _ in range(processes)]
            self.workers = Workers(trays, partial(_start_worker, job), self.device and self.device.answer)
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
            tiled = self.job.layout(task.header).side or task.header.pixels > MOST_WHOLE_PIXELS
            (large if tiled else small).append(task)
        for (group, _), failures in self.map(_whole_files, self._grouped(small)):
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

        _own.engine = Engine(self.job, self.device and self.device.score, on_cpu)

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

        def adapt(task: Task, page: int) -> bytes:
            return pool.submit(_with_engine, variant_for, task, page).result()

        def counted(batch: list[Piece]) -> list[Piece]:
            nonlocal left
            left -= (pixels := sum(piece.pixels for piece in batch))
            advance(pixels)
            return batch

        pieces = pieces_of(self.job, task, adapt, read=not _reads_apart(self.job, task))
        batches = in_batches(pieces, self._batch_pixels(task))
        ahead = self.width if pool is self.workers else 2
        done = ordered_map(pool, partial(_with_engine, computed), batches, ahead)
        (failure,) = write_pieces(self.job, [task], map(counted, done))
        advance(left)
        return failure


def _reads_apart(job: Job, task: Task) -> bool:
    """Whether each worker can decode its own tiles. In strips or in a PNG, all would decode the same rows."""
    return task.header.tiled and job.layout(task.header).side is not None


def _start_worker(job: Job, tray: Tray | None, ask: Ask) -> None:
    torch.set_num_threads(1)
    _own.engine = Engine(job, tray and partial(tray.score, ask))


def _with_engine(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(_own.engine, *arguments)


def _whole_files(engine: Engine, group: tuple[Sequence[Task], int]) -> list[Failure]:
    tasks, batch_pixels = group
    pieces = (piece for task in tasks for piece in pieces_of(engine.job, task, partial(variant_for, engine)))
    return write_pieces(engine.job, tasks, map(partial(computed, engine), in_batches(pieces, batch_pixels)))
