"""Writing each file's results as its pieces come back."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from torchtex.files.atomic import ForeignFileError, check_replaceable
from torchtex.files.raster import Header
from torchtex.files.results import Layout, Style, write_result
from torchtex.runs.job import Encoded, Job, Task
from torchtex.runs.pieces import Piece
from torchtex.runs.stamps import RESULT, Stamp

Failure = ValueError | ForeignFileError | None
SPOOL_BYTES = 1 << 26  # beyond which a result that waits for another goes to disk


def write_pieces(job: Job, tasks: Sequence[Task], batches: Iterable[list[Piece]]) -> list[Failure]:
    """Why each task failed, or None. An error in writing, such as a full disk, is raised instead."""
    files = groupby(chain.from_iterable(batches), lambda piece: piece.task.path)
    failures: list[Failure] = []
    for _, (_, pieces) in zip(tasks, files, strict=False):  # which leaves a failed last file unread
        try:
            _write_outputs(job, pieces)
            failures.append(None)
        except (ValueError, ForeignFileError) as error:
            failures.append(error)
    return failures


def save(
    path: Path,
    tiles: Iterable[np.ndarray],
    layout: Layout,
    header: Header,
    style: Style,
    stamp: Callable[[], Stamp],
) -> None:
    """`write_result`, unless somebody has saved a file there since the run began."""

    def note() -> str:
        check_replaceable(path)
        return str(stamp())

    write_result(path, tiles, layout, header, style, note)


def _write_outputs(job: Job, pieces: Iterator[Piece]) -> None:
    """Writers pull their tiles, so while the probabilities are written, the labels wait in a spool."""
    first = next(pieces)
    task, tallies = first.task, defaultdict[int, Counter[str]](Counter)
    styles = {name: job.style(name, task.header, _encoded(first).pixels[name]) for name in task.outputs}

    def counted() -> Iterator[dict[str, np.ndarray]]:
        for piece in chain([first], pieces):
            tallies[piece.page].update(_encoded(piece).tally)
            yield _encoded(piece).pixels

    def write(name: str, tiles: Iterator[np.ndarray]) -> None:
        path, stamp = task.outputs[name]

        def final() -> Stamp:
            return job.tallied(stamp, [*tallies.values()], styles[name]) if name == RESULT else stamp

        save(path, tiles, job.layout(task.header), task.header, styles[name], final)

    *_, name = task.outputs
    if len(task.outputs) == 1:
        write(name, (pixels[name] for pixels in counted()))
        return
    task.outputs[name][0].parent.mkdir(parents=True, exist_ok=True)
    with SpooledTemporaryFile(SPOOL_BYTES, dir=task.outputs[name][0].parent) as spool:

        def spooling() -> Iterator[np.ndarray]:
            for pixels in counted():
                pickle.dump(pixels[RESULT], spool, 5)
                yield pixels[name]

        write(name, spooling())
        spool.seek(0)
        write(RESULT, (pickle.load(spool) for _ in job.parts(task.header)))


def _encoded(piece: Piece) -> Encoded:
    if not isinstance(piece.data, Encoded):
        raise ValueError(piece.data)
    return piece.data
