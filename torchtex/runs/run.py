"""The batch runner: survey the inputs, plan the outputs, do what is due, and report."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import torch

from torchtex._checks import check_integer, checked_device
from torchtex.files.raster import Layers
from torchtex.runs import machine, ranks
from torchtex.runs.areas import check_table, write_table
from torchtex.runs.job import Job
from torchtex.runs.overlays import Overlay, draw_overlay
from torchtex.runs.pieces import Task
from torchtex.runs.pipeline import Pipeline
from torchtex.runs.plan import Plan
from torchtex.runs.progress import progress_bar
from torchtex.runs.segmenting import Labels
from torchtex.runs.survey import Survey
from torchtex.runs.workers import can_work_on

MOST_WORKERS = 1024
WORTH_A_WORKER = 1 << 20  # pixels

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
    stack: bool = False,
    layers: Layers | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    shared: bool = True,
    progress: bool = True,
    on_error: Callable[[Exception], object] | None = None,
) -> Report:
    """Write the job's result for each image in some files and folders, except those that are up to date.

    With `stack`, a TIFF's layers are pages; `layers="bands"` says that unnamed ones are bands.
    With `shared`, the ranks that `torchrun` starts
    each take a share. Each bad file is passed to `on_error`; without one, an error follows the other files.
    """
    if not isinstance(job, Job):
        raise TypeError(f"job must be a Segment, Cluster, Boundaries or Features, got {type(job).__name__}")
    survey = Survey(
        map(Path, [inputs] if isinstance(inputs, (str, os.PathLike)) else inputs),
        Path(output),
        None if overlays is None else Path(overlays),
        layers="pages" if stack else layers,
        shared=shared,
        progress=progress,
        on_error=on_error or (lambda _: None),
    )
    report = run(job, survey, device, workers)
    if report.failed and not on_error:
        causes = list(report.failed.values())
        raise ValueError(f"the rest are done, but {len(causes)} files failed: {'; '.join(causes[:5])}")
    return report


def run(job: Job, survey: Survey, device: str | torch.device | None, workers: int | None) -> Report:
    if workers is not None:
        check_integer(workers, "workers", 0, MOST_WORKERS)
    if survey.overlays and type(job).draw is Job.draw:
        raise ValueError(f"{job.noun} have no overlays")
    device, plan = _device(device), Plan(job, survey)
    if isinstance(job, Labels):
        check_table(survey.output)
    report = Report({}, {task.path: task.output for task in plan.tasks}, survey.failed)
    plan.remove_partial_files()
    try:
        if plan.due or plan.overlays:
            with _pipeline(plan, device, workers) as pipeline:
                _compute(pipeline, plan.due, survey, report)
                _draw(pipeline, [one for one in plan.overlays if one.task.path not in survey.failed], survey)
    except BaseException:
        plan.remove_partial_files()  # of the workers that were stopped
        raise
    plan.retire_outdated()
    if isinstance(job, Labels):
        write_table(survey.output)
    return report


def _device(given: str | torch.device | None) -> torch.device:
    """A GPU with no number is this rank's own."""
    device = checked_device(given, "device")
    if device.type != "cuda" or device.index is not None:
        return device
    rank = ranks.local_rank()
    return torch.device(
        "cuda", torch.cuda.current_device() if rank is None else rank % torch.cuda.device_count()
    )


def _pipeline(plan: Plan, device: torch.device, workers: int | None) -> Pipeline:
    """Unless `workers` is given, processes start only if there is enough work to share among them."""
    job, on_cpu = plan.job, device.type == "cpu"
    # torchrun sets PyTorch's thread count to 1, so there it is no guide.
    cores = machine.cores() if ranks.local_count() else min(machine.cores(), torch.get_num_threads())
    cores = cores if workers is None else workers
    processes = cores if on_cpu or job.finishes or plan.overlays else 0
    if workers is None:
        headers = [task.header for task in plan.due or [overlay.task for overlay in plan.overlays]]
        pieces = sum(len(job.layout(header).windows(0)) * len(header.sizes) for header in headers[:cores])
        processes = min(processes, pieces, sum(header.pixels for header in headers) // WORTH_A_WORKER)
        # On the CPU, this process on all its threads is as quick as half as many workers.
        too_few = max(torch.get_num_threads() // 2, 1) if on_cpu else 0
        if processes <= too_few or not can_work_on(job):
            processes = 0
    return Pipeline(job, device, cores, processes)


def _compute(pipeline: Pipeline, due: Sequence[Task], survey: Survey, report: Report) -> None:
    pixels, lock = sum(task.header.pixels for task in due), Lock()
    with progress_bar(f"0/{len(due)} files", pixels, "pixels", survey.progress) as bar:

        def advance(pixels: int) -> None:
            with lock:
                bar.update(pixels)

        for count, (task, cause) in enumerate(pipeline.run(due, advance), 1):
            del report.kept[task.path]
            if cause is None:
                report.written[task.path] = task.output
            else:
                survey.fail(task.path, _explained(task, cause))
            bar.set_description_str(f"{count}/{len(due)} files", refresh=False)


def _explained(task: Task, cause: str) -> str:
    """The models speak of batches, and know nothing of stacks."""
    if not cause.startswith("batch must have"):
        return cause
    hint = (
        "; if its layers are pages, pass --stack" if task.header.stackable and not task.header.layers else ""
    )
    return f"the image{cause.removeprefix('batch')}{hint}"


def _draw(pipeline: Pipeline, overlays: Sequence[Overlay], survey: Survey) -> None:
    with progress_bar("overlays", len(overlays), "files", survey.progress) as bar:
        for overlay, cause in pipeline.map(draw_overlay, overlays):
            if cause is not None:
                survey.fail(overlay.task.path, cause)
            bar.update()
