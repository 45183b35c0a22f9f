"""The batch runner: survey the inputs, plan the outputs, do what is due, and report."""

import os
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import torch

from torchtex._checks import check_integer, checked_device
from torchtex._progress import progress_bar
from torchtex.files.atomic import ForeignFileError, remove_partial_files
from torchtex.files.raster import Layers
from torchtex.files.spacing import Spacing
from torchtex.runs import ranks
from torchtex.runs.areas import AREAS, area_rows, unfamiliarity
from torchtex.runs.engine import Engine
from torchtex.runs.job import Job, Task
from torchtex.runs.label_maps import label_maps
from torchtex.runs.objects import OBJECTS, kept_objects, measure_objects, object_rows
from torchtex.runs.overlays import draw_overlay
from torchtex.runs.pieces import cause_of
from torchtex.runs.pipeline import Pipeline
from torchtex.runs.plan import Plan
from torchtex.runs.records import rows_folder
from torchtex.runs.segmenting import Labels
from torchtex.runs.sheets import Rows, check_sheet, is_our_sheet, write_sheet
from torchtex.runs.staffing import MOST_WORKERS, threads_and_processes
from torchtex.runs.stamps import OVERLAYS, PROBABILITIES, RESULT, Stamp, is_edited
from torchtex.runs.survey import Survey
from torchtex.runs.writing import Unfinished

# Images of the very kind that a model learnt from often have half their pixels unlike its few examples.
# So one is named only if nearly all of it is, or if it is so far above the run's median.
HIGH_UNFAMILIARITY, UNUSUAL_UNFAMILIARITY = 0.9, 0.5
MOST_NAMED = 20

PathLike = str | os.PathLike[str]


class Report(NamedTuple):
    """By input: the results written now, those that were up to date, and the cause of each failure."""

    written: dict[Path, Path]
    kept: dict[Path, Path]
    failed: dict[Path, str]


def process_files(
    job: Job,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    overlays: PathLike | None = None,
    probabilities: PathLike | None = None,
    objects: bool = False,
    pixel_size: str | None = None,
    stack: bool = False,
    layers: Layers | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    shared: bool = True,
    progress: bool = True,
    on_error: Callable[[Exception], object] | None = None,
    on_progress: Callable[[float], object] = lambda _: None,
) -> Report:
    """Write the job's result for each image in some files and folders, except those that are up to date.

    `pixel_size`, such as "0.2um" or "5,0.2,0.2um", replaces the files' own. With `stack`, a TIFF's layers are
    pages; `layers="bands"` says that unnamed ones are bands. With `shared`, the ranks that `torchrun` starts
    each take a share. Each bad file is passed to `on_error`; without one, an error follows the other files.
    `on_progress` gets the share of the pixels that is done, and may raise an exception to stop the run.
    """
    if not isinstance(job, Job):
        raise TypeError(f"job must be one of the jobs in torchtex.runs, got {type(job).__name__}")
    if not job.piecewise:
        output, device = rows_folder(Path(output)), device or "cpu"
    folders = {RESULT: output, PROBABILITIES: probabilities, OVERLAYS: overlays}
    survey = Survey(
        map(Path, [inputs] if isinstance(inputs, (str, os.PathLike)) else inputs),
        {name: Path(folder) for name, folder in folders.items() if folder is not None},
        regions=job.regions,
        layers="pages" if stack else layers,
        spacing=None if pixel_size is None else Spacing.parse(pixel_size),
        shared=shared,
        progress=progress,
        on_error=on_error or (lambda _: None),
    )
    report = Run(job, survey, device, workers, objects).complete(on_progress)
    if report.failed and not on_error:
        causes = list(report.failed.values())
        raise ValueError(f"the rest are done, but {len(causes)} files failed: {'; '.join(causes[:5])}")
    return report


class Run:
    """Making one changes nothing. Once it is complete, `maps` has the label maps of all ranks' inputs."""

    def __init__(
        self, job: Job, survey: Survey, device: str | torch.device | None, workers: int | None, objects: bool
    ) -> None:
        if workers is not None:
            check_integer(workers, "workers", 0, MOST_WORKERS)
        if OVERLAYS in survey.folders and type(job).draw is Job.draw:
            raise ValueError(f"{job.noun} have no overlays")
        if objects and not isinstance(job, Labels):
            raise ValueError(f"{job.noun} have no objects")
        self.survey, self.gpu, self.workers = survey, _gpu(device), workers
        self.job = job.for_inputs(survey)
        if PROBABILITIES in survey.folders:
            self.job = self.job.with_probabilities()
        self.plan = Plan(self.job, survey)
        self.objects = objects or is_our_sheet(survey.output / OBJECTS)  # which must not go out of date
        if isinstance(job, Labels):
            for name in [AREAS, OBJECTS] if objects else [AREAS]:
                check_sheet(survey.output / name)
        if self.gpu and not job.piecewise:
            self.workers = 0  # only this process may use the GPU
        self.report = Report(
            {}, {task.path: task.outputs[RESULT][0] for task in self.plan.tasks}, survey.failed
        )
        self.maps: dict[Path, Stamp] = {}
        self.unfinished: list[Path] = []  # inputs that other ranks are still at work on

    def complete(self, on_progress: Callable[[float], object] = lambda _: None) -> Report:
        plan, survey = self.plan, self.survey
        plan.make_room()
        try:
            self._compute(on_progress)
            ready = self.report.written.keys() | (self.report.kept.keys() & survey.share)
            drawn = {task.path: task for task in plan.overlays if task.path in ready}
            self._each("overlays", draw_overlay, drawn)
        except BaseException:
            remove_partial_files(plan.places)  # of the workers that were stopped
            raise
        plan.retire_outdated()
        if isinstance(self.job, Labels):
            self._tabulate_labels()
        self.job.conclude(survey)
        return self.report

    def _pipeline(self, tasks: list[Task], gpu: torch.device | None) -> Pipeline:
        return Pipeline(self.job, gpu, *threads_and_processes(self.job, tasks, bool(gpu), self.workers))

    def _compute(self, on_progress: Callable[[float], object]) -> None:
        if not (due := self.plan.due):
            return
        pixels, done, lock = sum(task.header.pixels for task in due), 0, Lock()
        with (
            self._pipeline(due, self.gpu) as pipeline,
            progress_bar(f"0/{len(due)} files", pixels, "pixels", self.survey.progress) as bar,
        ):

            def advance(more: int) -> None:
                nonlocal done
                with lock:
                    bar.update(more)
                    on_progress((done := done + more) / pixels)

            for count, (task, failure) in enumerate(pipeline.run(due, advance), 1):
                if failure is None:
                    self.report.written[task.path] = self.report.kept.pop(task.path)
                elif isinstance(failure, Unfinished):
                    del self.report.kept[task.path]
                    self.unfinished.append(task.path)
                elif self.job.correctable and RESULT in task.outputs and is_edited(task.outputs[RESULT][0]):
                    self.plan.note_correction(task)
                else:
                    del self.report.kept[task.path]
                    self.survey.fail(task.path, _explained(task, str(failure)))
                bar.set_description_str(f"{count}/{len(due)} files", refresh=False)
                advance(0)  # on this thread, where an exception ends the run

    def _each(self, name: str, function: Callable[[Job, Any], None], items: Mapping[Path, Any]) -> None:
        """Work for the CPU on written results. A failure goes under its item's path."""
        if not items:
            return
        with (
            self._pipeline(self.plan.tasks[: len(items)], None) as pipeline,
            progress_bar(name, len(items), "files", self.survey.progress) as bar,
        ):
            for (path, _), cause in pipeline.map(partial(_attempt, function), items.items()):
                if cause is not None:
                    self.survey.fail(path, cause)
                bar.update()

    def _tabulate_labels(self) -> None:
        survey, folder, maps = self.survey, self.survey.output, dict[Path, Stamp]()

        def gathered(rows: Callable[[], Rows]) -> Rows:
            maps.clear()
            maps.update(label_maps(folder, survey.searched, self.plan.corrected, survey.fail))
            return rows()

        write_sheet(folder / AREAS, partial(gathered, lambda: area_rows(maps.values())))
        names = {name for name, _ in survey.names.values()}
        self.maps = {path: stamp for path, stamp in maps.items() if stamp.image in names}
        if self.objects:
            ours = [path for path in maps if path in self.plan.places or path not in self.maps]
            missing = {
                path: (folder, path, maps[path])
                for path in ours
                if kept_objects(folder, path, maps[path]) is None
            }
            self._each("objects", _find_objects, missing)
            write_sheet(folder / OBJECTS, partial(gathered, lambda: object_rows(folder, maps)))
        _warn_of_unfamiliar([stamp for path, stamp in self.maps.items() if path in self.plan.places])


def _gpu(given: str | torch.device | None) -> torch.device | None:
    """None for the CPU. A GPU with no number is this rank's own."""
    device = checked_device(given, "device")
    if device.type != "cuda" or device.index is not None:
        return None if device.type == "cpu" else device
    rank = ranks.local_rank()
    return torch.device(
        "cuda", torch.cuda.current_device() if rank is None else rank % torch.cuda.device_count()
    )


def _explained(task: Task, cause: str) -> str:
    """The models speak of batches, and know nothing of stacks."""
    if not cause.startswith("batch "):
        return cause
    could_be_pages = cause.startswith("batch must have") and task.header.stackable and not task.header.layers
    hint = "; if its layers are pages, pass --stack" * could_be_pages
    return f"the image{cause.removeprefix('batch')}{hint}"


def _attempt(function: Callable[[Job, Any], None], engine: Engine, item: tuple[Path, Any]) -> str | None:
    try:
        engine.on_cpu(function, engine.job, item[1])
    except (ValueError, ForeignFileError, MemoryError) as error:
        return cause_of(error)
    return None


def _find_objects(_: Job, arguments: tuple[Path, Path, Stamp]) -> None:
    measure_objects(*arguments)


def _warn_of_unfamiliar(stamps: Iterable[Stamp]) -> None:
    shares = [(unfamiliarity(stamp) or 0, stamp.image) for stamp in stamps]
    usual = statistics.median_low([share for share, _ in shares] or [0])
    least = min(HIGH_UNFAMILIARITY, usual + UNUSUAL_UNFAMILIARITY)
    if high := sorted((one for one in shares if one[0] >= least), reverse=True):
        named = ", ".join(f"{image} ({share:.0%})" for share, image in high[:MOST_NAMED])
        more = f" and {len(high) - MOST_NAMED} more in {AREAS}" * (len(high) > MOST_NAMED)
        warnings.warn(
            f"much is unlike the training images, so check the labels of {named}{more}", stacklevel=5
        )
