"""Where each result goes, and which of them are missing or out of date."""

import os
from pathlib import Path

from torchtex.files.atomic import ForeignFileError, foreign, remove_partial_files
from torchtex.runs.job import Job, Task
from torchtex.runs.records import table_of
from torchtex.runs.stamps import (
    OVERLAYS,
    PROBABILITIES,
    RESULT,
    Stamp,
    is_edited,
    read_stamp,
    set_aside,
    text_digest,
)
from torchtex.runs.survey import Source, Survey


class Plan:
    """Making one changes nothing, and raises if a result would land on an input or on somebody's work."""

    def __init__(self, job: Job, survey: Survey) -> None:
        self.job, self.survey = job, survey
        self.tasks: list[Task] = []  # with all their outputs
        self.due: list[Task] = []  # with the outputs to compute
        self.overlays: list[Task] = []  # whose overlays are to be drawn
        self.corrected: dict[Path, Stamp] = {}  # results that somebody has edited
        self.orphans: list[Path] = []  # results in the way, whose inputs are gone
        for source in survey.sources:
            try:
                task = self._task(source)
            except ValueError as error:
                if source.path in survey.share:
                    survey.fail(source.path, str(error))
                continue
            if task.header.kind == "Zarr" and job.block(task.header):
                self.tasks.append(task._replace(share=(survey.rank, survey.ranks)))
            elif source.path in survey.share:
                self.tasks.append(task)
        self.places = {path for task in self.tasks for path, _ in task.outputs.values()}
        for task in self.tasks:
            due = {output: place for output, place in task.outputs.items() if self._is_due(task, output)}
            if due.pop(OVERLAYS, None) or self._predates_correction(task):
                self.overlays.append(task)
            if due:
                self.due.append(task._replace(outputs=due))

    def make_room(self) -> None:
        remove_partial_files(self.places)
        for path in self.orphans:
            set_aside(path)
        for earlier in self.survey.earlier.values():
            earlier.record_moves()

    def note_correction(self, task: Task) -> None:
        """If no run has listed the map that was corrected, it is taken to have this job's classes."""
        path, stamp = task.outputs[RESULT]
        self.corrected[path] = stamp._replace(areas=[[task.header.pixels]])

    def retire_outdated(self) -> None:
        survey = self.survey
        for task in self.tasks:
            for output, (_, stamp) in task.outputs.items():
                survey.earlier[output].retire(stamp, survey.is_input, self.places)
        for path, _, digest in survey.sources:
            if path in survey.failed:  # perhaps before it had a task
                for output, earlier in survey.earlier.items():
                    stamp = survey.stamp(path, digest, output)
                    earlier.retire(stamp._replace(job=self._key, kind=self._kind(output)), survey.is_input)

    @property
    def _key(self) -> str:
        options = self.survey.layers, self.survey.spacing
        return self.job.key + (f"-{text_digest(*options)[:8]}" if any(options) else "")

    def _kind(self, output: str) -> str:
        return self.job.noun if output == RESULT else output

    def _task(self, source: Source) -> Task:
        job, survey = self.job, self.survey
        header = job.settled(source.path, source.header, survey.spacing)
        # A pixel size that the user states does not change a result's name.
        suffix = job.suffix(source.path, header._replace(spacing=source.header.spacing))
        outputs = {}
        for output, folder in survey.folders.items():
            kind = "arrays" if suffix == ".npy" else self._kind(output)
            stamp = survey.stamp(source.path, source.digest, output)._replace(job=self._key, kind=kind)
            ending = ".tif" if (output, suffix) == (PROBABILITIES, ".png") else suffix
            path = folder / f"{survey.names[source.path][1]}{ending}"
            outputs[output] = path, job.stamp(stamp, source.path, header) if output == RESULT else stamp
        return Task(source.path, header, outputs)

    def _predates_correction(self, task: Task) -> bool:
        if OVERLAYS not in task.outputs or (result := task.outputs[RESULT][0]) not in self.corrected:
            return False
        overlay = task.outputs[OVERLAYS][0]
        return not is_edited(overlay) and (
            result.is_dir() or overlay.stat().st_mtime <= result.stat().st_mtime
        )

    def _is_due(self, task: Task, output: str) -> bool:
        (path, now), earlier = task.outputs[output], self.survey.earlier[output]
        if not os.path.lexists(path):
            return True
        if self.survey.is_input(path):
            raise ValueError(f"writing {path} would overwrite an input; choose another output folder")
        stamp, edited = earlier.known.get(path) or read_stamp(path), earlier.is_edited(path)
        if stamp and not earlier.is_of(stamp, now):
            if edited or not earlier.lies_in(stamp, now.folder) or earlier.source(stamp, now.folder).exists():
                other = os.path.relpath(earlier.source(stamp)) if stamp.folder else f"another {stamp.image}"
                shown = path if self.job.piecewise else table_of(earlier.folder)
                raise ForeignFileError(
                    f"{shown} was made from {other}, and the result of {task.path} would replace it; "
                    "choose another output, or delete it"
                )
            self.orphans.append(path)
        if not edited:
            return stamp is None or stamp[:4] != now[:4]
        if not (self.job.correctable and earlier.is_in_use() and output != PROBABILITIES):
            raise foreign(path)
        if output == RESULT:
            self.note_correction(task)
        return False
