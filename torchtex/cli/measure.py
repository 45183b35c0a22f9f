"""Write a table of texture measures, with a row for each image or for each of its regions."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli.batch import add_input_options, add_inputs, run_batch
from torchtex.cli.recipes import descriptor

if TYPE_CHECKING:
    from torchtex.runs.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_inputs(parser)
    add("-o", "--output", required=True, type=Path, metavar="TABLE.csv", help="the table")
    add("--regions", type=Path, metavar="DIR", help="label maps with the images' names; 0 is no region")
    add(
        "--features",
        nargs="+",
        type=descriptor,
        metavar="NAME",
        help="glcm, lbp, oriented_lbp, intensity, or any descriptor of `torchtex features`, by name or as "
        "JSON (default: the first three)",
    )
    add("--levels", type=int, default=32, metavar="N", help="grey levels for glcm (default: 32)")
    add("--distances", nargs="+", type=int, default=[1], metavar="N", help="of its pairs (default: 1)")
    add(
        "--value-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="that the levels divide, in the files' own values (default: all 8 bits, or else their bulk)",
    )
    add("--grey", action="store_true", help="measure the luma of RGB images, rather than each channel")
    add_input_options(parser, volumes=True)
    parser.set_defaults(device="cpu")
    parser.epilog = f"{parser.epilog} It uses a GPU only if --device names one."


def run(arguments: argparse.Namespace) -> int:
    from torchtex.runs.records import rows_folder

    arguments.output = rows_folder(arguments.output)
    return run_batch(arguments, lambda _: _job(arguments))


def _job(arguments: argparse.Namespace) -> "Job":
    from torchtex.runs.measuring import Measure

    options = {name: getattr(arguments, name) for name in ("features", "levels", "distances", "value_range")}
    given = {name: value for name, value in options.items() if value is not None}
    return Measure(arguments.regions, grey=arguments.grey, **given)
