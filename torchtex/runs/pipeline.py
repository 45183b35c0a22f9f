"""Keeping every core and the GPU busy.

On the CPU, each worker process takes whole files, or the tiles of a large one. With a GPU, threads decode and
write, one thread feeds the device, and the workers make the cuts.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import groupby, islice
from typing import Any, Self, TypeVar

import numpy as np
import torch

from torchtex.runs.engine import DeviceEngine, Engine, Outcome
from torchtex.runs.job import MOST_WHOLE_PIXELS, Job
from torchtex.runs.ordered import ordered_map
from torchtex.runs.pieces import Piece, Task, adapted, computed, in_batches, read_pieces, write_pieces
from torchtex.runs.workers import Workers

CPU_BATCH, GPU_BATCH, BATCH_VALUES = 1 << 18, 1 << 22, 1 << 24  # pixels, and values of their results
MOST_FILES_A_GROUP = 64
LARGE_FILES_AT_ONCE = 3

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pipeline:
    def __init__(self, job: Job, device: torch.device, threads: int, processes: int) -> None:
        self.job, self.on_cpu = job, device.type == "cpu"
        self.workers = Workers(processes) if processes else None  # forked before there are threads
        self.engine, self.width = DeviceEngine(device, self.workers), threads + 2
        self.files = ThreadPoolExecutor(self.width, initializer=self.engine.enter_device)
        self.tiles = ThreadPoolExecutor(self.width, initializer=self.engine.enter_device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pools = self.files, self.tiles, self.engine.feeder
        for pool in pools:
            pool.shutdown(wait=False, cancel_futures=True)
        if self.workers:
            self.workers.stop()
        for pool in pools:
            pool.shutdown()

    def run(
        self, tasks: Sequence[Task], advance: Callable[[int], object]
    ) -> Iterator[tuple[Task, str | None]]:
        """Each task as it ends, with the cause if it failed. Any thread may tell `advance` of pixels."""
        small: list[Task] = []
        large: list[Task] = []
        for task in tasks:
            tiled = self.job.layout(task.header).side or task.header.pixels > MOST_WHOLE_PIXELS
            (large if tiled else small).append(task)
        for group, causes in self._as_done(self._small_files, self._grouped(small), self.width):
            advance(sum(task.header.pixels for task in group))
            yield from zip(group, causes, strict=True)
        yield from self._as_done(partial(self._large_file, advance), large, LARGE_FILES_AT_ONCE)

    def map(
        self, function: Callable[[Job, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Work for the CPU: each item with `function(job, item)`."""
        if self.workers:
            return self._as_done(partial(self.workers.call, function, self.job), items, self.width)
        return ((item, function(self.job, item)) for item in items)

    def _grouped(self, tasks: Sequence[Task]) -> Iterator[list[Task]]:
        """A batch's worth of files of one shape."""

        def shape(task: Task) -> tuple:
            return task.header.sizes, task.header.bands

        for _, same in groupby(sorted(tasks, key=shape), shape):
            alike = list(same)
            count = min(max(self._batch_pixels(alike[0]) // alike[0].header.pixels, 1), MOST_FILES_A_GROUP)
            yield from (alike[first : first + count] for first in range(0, len(alike), count))

    def _batch_pixels(self, task: Task) -> int:
        return min(CPU_BATCH if self.on_cpu else GPU_BATCH, BATCH_VALUES // self.job.depth(task.header))

    def _small_files(self, tasks: list[Task]) -> list[str | None]:
        if self.workers and self.on_cpu:
            return self.workers.call(_whole_files, self.job, tasks, self._batch_pixels(tasks[0]))
        return _whole_files(self.job, tasks, self._batch_pixels(tasks[0]), self.engine)

    def _large_file(self, advance: Callable[[int], object], task: Task) -> str | None:
        # Deep results would take longer to send from a worker than to compute here.
        far = self.workers and self.on_cpu and self.job.depth(task.header) == 1
        compute = partial(self._on_cpu, _compute) if far else self.engine.compute
        left = task.header.pixels

        def counted(batch: list[Piece]) -> list[Piece]:
            nonlocal left
            pixels = sum(
                math.prod(piece.data.shape[-2:]) for piece in batch if not isinstance(piece.data, str)
            )
            left -= pixels
            advance(pixels)
            return batch

        batches = in_batches(
            read_pieces(self.job, task, partial(self._on_cpu, adapted)), self._batch_pixels(task)
        )
        ahead = self.width if far or self.job.finishes else 2
        done = ordered_map(self.tiles, partial(computed, compute), batches, ahead)
        (cause,) = write_pieces(self.job, [task], map(counted, done))
        advance(left)
        return cause

    def _on_cpu(self, function: Callable[..., Result], job: Job, *arguments: Any) -> Result:
        if self.workers:
            return self.workers.call(function, job, *arguments)
        return self.engine.feeder.submit(function, job, *arguments).result()

    def _as_done(
        self, function: Callable[[Item], Result], items: Iterable[Item], at_once: int
    ) -> Iterator[tuple[Item, Result]]:
        items = iter(items)
        running: dict[Future[Result], Item] = {}
        while True:
            running.update(
                {self.files.submit(function, item): item for item in islice(items, at_once - len(running))}
            )
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def _whole_files(
    job: Job, tasks: list[Task], batch_pixels: int, engine: Engine | None = None
) -> list[str | None]:
    pieces = (piece for task in tasks for piece in read_pieces(job, task, adapted))
    batches = in_batches(pieces, batch_pixels)
    return write_pieces(job, tasks, map(partial(computed, (engine or Engine()).compute), batches))


def _compute(job: Job, images: list[np.ndarray]) -> list[Outcome]:
    return Engine().compute(job, images)
