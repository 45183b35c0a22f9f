"""Results that are kept block by block, so that a run resumes within a file and ranks share one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from torchtex.files.block_results import BlockResult
from torchtex.files.raster import lengths
from torchtex.runs.job import Job, Part, Task
from torchtex.runs.pieces import Piece
from torchtex.runs.stamps import RESULT, check_unedited
from torchtex.runs.writing import Unfinished


class Blocks:
    """The outputs of a task whose digest is known. `due` are the parts for this rank to compute."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task, self.parts = job, task, job.parts(task.header)
        header, sides = task.header, job.block(task.header)
        assert sides
        sides = *(1,) * (len(header.shape) - len(sides)), *sides
        self.results = {
            name: BlockResult(path, header, sides, repr(stamp[:4]), job.style(name, header))
            for name, (path, stamp) in task.outputs.items()
        }
        rank, ranks = task.share
        self.indices = [
            index
            for index in range(rank, len(self.parts), ranks)
            if not all(result.has(index) for result in self.results.values())
        ]
        self.due: list[Part] = [self.parts[index] for index in self.indices]

    def write(self, pieces: Iterable[Piece]) -> None:
        for index, piece in zip(self.indices, pieces, strict=False):
            pixels, tally = piece.encoded()
            for name, result in self.results.items():
                block, bands = pixels[name], result.style.planes
                outer = (1,) * (len(result.sides) - len(lengths(piece.tile.core)))
                result.write(
                    index,
                    block.reshape(*block.shape[:bands], *outer, *block.shape[bands:]),
                    json.dumps(tally),
                )
        finished = [
            result.finish(partial(self._note, name)) for name, result in reversed(self.results.items())
        ]
        if not finished[-1]:
            raise Unfinished

    def _note(self, name: str, notes: list[str]) -> str:
        path, stamp = self.task.outputs[name]
        check_unedited(path)
        if name != RESULT:
            return str(stamp)
        tallies = defaultdict[int, Counter[str]](Counter)
        for (page, _), note in zip(self.parts, notes, strict=True):
            tallies[page].update(json.loads(note))
        return str(self.job.tallied(stamp, [*tallies.values()], self.results[name].style))
