"""Where each result goes, and which of them are missing or out of date."""

from pathlib import Path

from torchtex.files.atomic import check_replaceable, remove_partial_files
from torchtex.files.pixels import settle
from torchtex.runs.job import Job
from torchtex.runs.overlays import Overlay
from torchtex.runs.pieces import Task
from torchtex.runs.stamps import Stamp
from torchtex.runs.survey import Source, Survey


class Plan:
    """Making one changes nothing, and raises if a result would land on an input or on somebody's file."""

    def __init__(self, job: Job, survey: Survey) -> None:
        self.job, self.survey = job, survey
        self.tasks = []
        for source in survey.sources:
            try:
                self.tasks.append(self._task(source))
            except ValueError as error:
                survey.fail(source.path, str(error))
        overlays = []
        if folder := survey.overlays:
            overlays = [Overlay(task, folder / task.output.relative_to(survey.output)) for task in self.tasks]
        self.places = [*(task.output for task in self.tasks), *(overlay.output for overlay in overlays)]
        for path in self.places:
            if survey.is_input(path):
                raise ValueError(f"writing {path} would overwrite an input; choose another output folder")
            check_replaceable(path)
        self.due = [task for task in self.tasks if not self._is_current(task.output, task.stamp)]
        self.overlays = [
            one for one in overlays if not self._is_current(one.output, one.task.stamp.of_overlay())
        ]

    def remove_partial_files(self) -> None:
        remove_partial_files(self.places)

    def retire_outdated(self) -> None:
        planned = set(self.places)
        for task in self.tasks:
            self.survey.retire(task.stamp, planned)

    def _task(self, source: Source) -> Task:
        job, header = self.job, settle(source.path, source.header, self.job.suits)
        suffix = job.suffix(source.path, header)
        kind = "arrays" if suffix == ".npy" else job.noun
        stamp = Stamp(source.name, source.digest or "", job.key + (self.survey.layers or ""), kind)
        return Task(source.path, header, stamp, self.survey.output / f"{source.stem}{suffix}")

    def _is_current(self, path: Path, stamp: Stamp) -> bool:
        earlier = self.survey.earlier.get(stamp.image, {}).get(path)
        return earlier is not None and earlier[:4] == stamp[:4]
