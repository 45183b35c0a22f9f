"""From files to results: read in pieces, computed in batches, and written as the pieces come back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchtex.files.pixels import open_raster
from torchtex.files.raster import Header, Window
from torchtex.runs.engine import Outcome
from torchtex.runs.job import Job
from torchtex.runs.stamps import Stamp, file_digest


class Task(NamedTuple):
    path: Path
    header: Header
    stamp: Stamp  # its digest is empty until the file is read
    output: Path


class Piece(NamedTuple):
    """A page, or a tile with its halo. The cause of a failure travels in place of the pixels."""

    task: Task
    job: Job
    data: Outcome
    core: Window = (slice(None), slice(None))


def read_pieces(job: Job, task: Task, adapt: Callable[[Job, Task, int], Job]) -> Iterator[Piece]:
    layout = job.layout(task.header)
    try:
        # Before the pixels: if the file changes meanwhile, the next run sees that it did.
        task = task._replace(stamp=task.stamp._replace(digest=file_digest(task.path)))
        with open_raster(task.path, task.header.layers) as raster:
            if raster.header.sizes != layout.sizes:
                raise ValueError("it changed during the run")
            halo = job.halo(task.header) if layout.side else 0
            for page, size in enumerate(layout.sizes):
                suited = adapt(job, task, page) if layout.side and job.adapts else job
                for window in layout.windows(page):
                    wider, core = _with_halo(window, halo, size)
                    yield Piece(task, suited, raster.read(page, wider).floats(), core)
    except (ValueError, OSError, MemoryError) as error:
        yield Piece(task, job, getattr(error, "strerror", None) or str(error))


def adapted(job: Job, task: Task, page: int) -> Job:
    with open_raster(task.path, task.header.layers) as raster:
        return job.for_tiles(raster, page)


def in_batches(pieces: Iterable[Piece], most_pixels: int) -> Iterator[list[Piece]]:
    """Runs of pieces that have one job and shape, up to so many pixels."""
    for (_, shape), alike in groupby(pieces, lambda piece: (piece.job, getattr(piece.data, "shape", None))):
        batch = []
        for piece in alike:
            batch.append(piece)
            if shape is None or (len(batch) + 1) * shape[1] * shape[2] > most_pixels:
                yield batch
                batch = []
        if batch:
            yield batch


def computed(compute: Callable[..., list[Outcome]], batch: list[Piece]) -> list[Piece]:
    if isinstance(batch[0].data, str):
        return batch
    outcomes = compute(batch[0].job, [piece.data for piece in batch])
    return [
        piece._replace(data=outcome if isinstance(outcome, str) else outcome[..., *piece.core])
        for piece, outcome in zip(batch, outcomes, strict=True)
    ]


def write_pieces(job: Job, tasks: Sequence[Task], batches: Iterable[list[Piece]]) -> list[str | None]:
    """Why each task failed, or None. An error in writing, such as a full disk, is raised instead."""
    files = groupby(chain.from_iterable(batches), lambda piece: piece.task)
    causes: list[str | None] = []
    for _, (task, pieces) in zip(tasks, files, strict=False):  # which leaves a failed last file unread
        try:
            job.write(task.output, map(_result, pieces), task.header, task.stamp)
            causes.append(None)
        except ValueError as error:
            causes.append(str(error))
    return causes


def _result(piece: Piece) -> np.ndarray:
    if isinstance(piece.data, str):
        raise ValueError(piece.data)
    return piece.data


def _with_halo(window: Window, halo: int, size: tuple[int, int]) -> tuple[Window, Window]:
    """The window grown within the page, and where the given one lies in that."""
    (rows, columns), (height, width) = window, size
    top, left = max(rows.start - halo, 0), max(columns.start - halo, 0)
    wider = slice(top, min(rows.stop + halo, height)), slice(left, min(columns.stop + halo, width))
    return wider, (slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left))
