"""Writing each file's results as its pieces come back."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from torchtex.files.atomic import ForeignFileError
from torchtex.files.raster import Header
from torchtex.files.results import Layout, Style, write_result
from torchtex.runs.job import Job
from torchtex.runs.pieces import Piece
from torchtex.runs.stamps import RESULT, Stamp, check_unedited

Failure = Exception | None
SPOOL_BYTES = 1 << 26  # beyond which a result that waits for another goes to disk


class Unfinished(Exception):
    """The file waits for the blocks of other ranks, the last of which writes it."""


def attempt(write: Callable[[Iterator[Piece]], None], pieces: Iterator[Piece]) -> Failure:
    """Why a file was not written, or None. An error in writing, such as a full disk, is raised instead."""
    try:
        write(pieces)
    except (ValueError, ForeignFileError, Unfinished) as error:
        return error.with_traceback(None)  # whose frames hold the tiles
    return None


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
        check_unedited(path)
        return str(stamp())

    write_result(path, tiles, layout, header, style, note)


def write_outputs(job: Job, pieces: Iterator[Piece]) -> None:
    """Writers pull their tiles, so while the probabilities are written, the labels wait in a spool."""
    first = next(pieces)
    task, tallies = first.task, defaultdict[int, Counter[str]](Counter)
    styles = {name: job.style(name, task.header, first.encoded().pixels[name]) for name in task.outputs}

    def counted() -> Iterator[dict[str, np.ndarray]]:
        for piece in chain([first], pieces):
            tallies[piece.page].update(piece.encoded().tally)
            yield piece.encoded().pixels

    def write(name: str, tiles: Iterator[np.ndarray]) -> None:
        path, stamp = task.outputs[name]

        def final() -> Stamp:
            return job.tallied(stamp, [*tallies.values()], styles[name]) if name == RESULT else stamp

        if job.slices(task.header):  # whole volumes, which are written as their pages
            tiles = (page for volume in tiles for page in np.moveaxis(volume, styles[name].planes, 0))
        save(path, tiles, job.layout(task.header), task.header, styles[name], final)

    *_, name = task.outputs
    if len(task.outputs) == 1:
        write(name, (pixels[name] for pixels in counted()))
        return
    (folder := task.outputs[name][0].parent).mkdir(parents=True, exist_ok=True)
    with SpooledTemporaryFile(SPOOL_BYTES, dir=str(folder)) as spool:

        def spooling() -> Iterator[np.ndarray]:
            for pixels in counted():
                pickle.dump(pixels[RESULT], spool, 5)
                yield pixels[name]

        write(name, spooling())
        spool.seek(0)
        write(RESULT, (pickle.load(spool) for _ in job.parts(task.header)))
