"""What the commands that work through files share."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli import report
from torchtex.cli.options import add_device, add_stack, chosen_device, pixel_size, voxel_size

if TYPE_CHECKING:
    from torchtex.runs.job import Job
    from torchtex.runs.run import Run
    from torchtex.runs.survey import Survey


def add_batch_options(parser: argparse.ArgumentParser, overlays: bool = True, volumes: bool = False) -> None:
    add = parser.add_argument
    add_inputs(parser)
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="mirrors the input's folders")
    if overlays:
        add("--overlays", type=Path, metavar="DIR", help="also draw each result on its image, in this folder")
    add_input_options(parser, volumes)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    parser.set_defaults(overlays=None, probabilities=None, objects=False, regions=None)
    parser.epilog = "The same command again does only what is missing or out of date."


def add_input_options(parser: argparse.ArgumentParser, volumes: bool) -> None:
    size = parser.add_mutually_exclusive_group().add_argument
    size("--pixel-size", dest="spacing", type=pixel_size, metavar="SIZE", help="such as 0.2um, for all files")
    if volumes:
        size("--spacing", type=voxel_size, metavar="Z,Y,X", help="of the voxels, such as 5,0.2,0.2um")
    add_stack(parser)
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes; 0 for none (default: one a core)"
    )
    add_device(parser)


def run_batch(arguments: argparse.Namespace, make_job: Callable[["Survey"], "Job"]) -> int:
    from torchtex.runs import ranks

    return 0 if ranks.end_together(lambda: _run(arguments, make_job)) else 1


def _run(arguments: argparse.Namespace, make_job: Callable[["Survey"], "Job"]) -> bool:
    from torchtex.runs.stamps import OVERLAYS, PROBABILITIES, RESULT
    from torchtex.runs.survey import Survey

    # Headers are read before PyTorch is imported, so that a file past a limit is refused at once.
    survey = Survey(
        arguments.inputs,
        {RESULT: arguments.output, PROBABILITIES: arguments.probabilities, OVERLAYS: arguments.overlays},
        layers=arguments.layers,
        regions=arguments.regions,
        spacing=arguments.spacing,
        shared=True,
        progress=True,
        on_error=report,
    )
    if survey.sources or (survey.failed and survey.earlier[RESULT].is_in_use()):
        from torchtex.runs.run import Run

        run = Run(make_job(survey), survey, chosen_device(arguments), arguments.workers, arguments.objects)
        run.complete()
        if run.report.written or run.report.kept or run.unfinished:
            lines = [*run.job.notes, _summary(run), *_shares(run)]
            sys.stdout.write(
                "".join(f"{line}\n" for line in lines)
            )  # in one piece, as ranks share the stream
    return not survey.failed


def _summary(run: "Run") -> str:
    from torchtex.runs.areas import AREAS
    from torchtex.runs.objects import OBJECTS
    from torchtex.runs.records import table_of
    from torchtex.runs.stamps import OVERLAYS, PROBABILITIES

    (written, kept, failed), folders, output = run.report, run.survey.folders, run.survey.output
    total, corrected = len({*written, *kept, *failed, *run.unfinished}), len(run.plan.corrected)
    place = output if run.job.piecewise else table_of(output)
    parts = [f"wrote {len(written)} of {total} {run.job.noun} to {place}"]
    parts += [f"{len(run.unfinished)} wait for the blocks of other ranks"] * bool(run.unfinished)
    parts += [f"{len(kept) - corrected} were up to date"] * (len(kept) > corrected)
    parts += [f"{corrected} that somebody has edited stay as they are"] * bool(corrected)
    if blanks := sorted({stamp.unlabelled or 0 for stamp in run.maps.values()}):
        parts += [f"{', or in deeper files '.join(map(str, blanks))} means unlabelled"]
        parts += [f"class areas are in {output / AREAS}"]
        parts += [f"objects are in {output / OBJECTS}"] * run.objects
    if PROBABILITIES in folders:
        parts += [f"probabilities are in {folders[PROBABILITIES]}"]
    if OVERLAYS in folders:
        parts += [f"overlays are in {folders[OVERLAYS]}{_key(run)}"]
    if (passed := run.survey.passed_over) and not run.survey.rank:
        kinds = ", ".join(f"{count} {suffix or 'with no suffix'}" for suffix, count in passed.most_common())
        parts += [f"passed over files that are no images: {kinds}"]
    return "; ".join(parts)


def _key(run: "Run") -> str:
    """The tints of the classes, unless their masks gave them colours."""
    from torchtex.plots.colours import COLOUR_NAMES

    stamp = max(run.maps.values(), key=lambda stamp: len(stamp.classes), default=None)
    if not stamp or stamp.colours or (stamp.unlabelled or 0) > 0xFFFF:
        return ""
    tints = zip(stamp.classes, COLOUR_NAMES, strict=False)
    return ", with " + ", ".join(f"{name} in {tint}" for name, tint in tints)


def _shares(run: "Run") -> list[str]:
    """Only a model's classes mean the same in every image, and a rank waits until all the images are in."""
    from torchtex.runs.areas import CONFIDENCE, mean_shares
    from torchtex.runs.segmenting import Segment

    unfinished = run.survey.ranks > 1 and len(run.maps) < len(run.survey.inputs)
    if unfinished or not isinstance(run.job, Segment):
        return []
    count, shares = mean_shares(run.maps.values())
    if not shares:
        return []
    width = max(map(len, shares))
    lines = [
        f"mean share over {count} images, with its {CONFIDENCE:.0%} interval:" if count > 1 else "shares:"
    ]
    for name, (mean, low, high) in shares.items():
        lines += [f"  {name:{width}}  {mean:7.2%}" + f"  {low:.2%} to {high:.2%}" * (not math.isnan(low))]
    return lines
