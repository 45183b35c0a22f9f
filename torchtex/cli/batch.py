"""What the commands that work through files share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli import report
from torchtex.cli.options import add_device, add_stack, chosen_device

if TYPE_CHECKING:
    from torchtex.runs.job import Job
    from torchtex.runs.run import Report
    from torchtex.runs.survey import Survey


def add_batch_options(parser: argparse.ArgumentParser, overlays: bool = True) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="mirrors the input's folders")
    parser.set_defaults(overlays=None)
    if overlays:
        add("--overlays", type=Path, metavar="DIR", help="also draw each result on its image, in this folder")
    add_stack(parser)
    add("--workers", type=int, metavar="N", help="worker processes; 0 for none (default: one a core)")
    add_device(parser)
    parser.epilog = "The same command again does only what is missing or out of date."


def run_batch(arguments: argparse.Namespace, make_job: Callable[["Survey"], "Job"]) -> int:
    from torchtex.runs import ranks

    return 0 if ranks.end_together(lambda: _run(arguments, make_job)) else 1


def _run(arguments: argparse.Namespace, make_job: Callable[["Survey"], "Job"]) -> bool:
    from torchtex.runs.survey import Survey

    # Headers are read before PyTorch is imported, so that a file past a limit is refused at once.
    survey = Survey(
        arguments.inputs,
        arguments.output,
        arguments.overlays,
        layers=arguments.layers,
        shared=True,
        progress=True,
        on_error=report,
    )
    if survey.sources or (survey.failed and survey.earlier):
        from torchtex.runs.run import run

        job = make_job(survey)
        _summarise(job, survey, run(job, survey, chosen_device(arguments), arguments.workers))
    return not survey.failed


def _summarise(job: "Job", survey: "Survey", done: "Report") -> None:
    from torchtex.runs.areas import TABLE
    from torchtex.runs.stamps import read_stamp

    if not (outputs := [*done.written.values(), *done.kept.values()]):
        return
    total = len({*done.written, *done.kept, *done.failed})
    parts = [f"wrote {len(done.written)} of {total} {job.noun} to {survey.output}"]
    parts += [f"{len(done.kept)} were up to date"] * bool(done.kept)
    stamps = [stamp for stamp in map(read_stamp, outputs) if stamp and stamp.areas]
    if blanks := sorted({stamp.unlabelled or 0 for stamp in stamps}):
        parts += [f"{', or in deeper files '.join(map(str, blanks))} means unlabelled"]
        parts += [f"class areas are in {survey.output / TABLE}"]
    if survey.overlays:
        classes = max((stamp.classes for stamp in stamps), key=len, default=())
        parts += [f"overlays are in {survey.overlays}{_key(job, classes)}"]
    sys.stdout.write("; ".join(parts) + "\n")  # in one piece, as ranks share the stream


def _key(job: "Job", classes: Sequence[str]) -> str:
    """The tints of the classes, unless their masks gave them colours."""
    from torchtex.plots.colours import COLOUR_NAMES

    if not classes or job.colours or job.palette:
        return ""
    return ", with " + ", ".join(
        f"{name} in {tint}" for name, tint in zip(classes, COLOUR_NAMES, strict=False)
    )
