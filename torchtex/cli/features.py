"""Write a descriptor of each image: vectors (D, H, W) as float32, or codes (H, W) as integers."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from torchtex.cli.batch import add_batch_options, run_batch
from torchtex.features.registry import DESCRIPTORS

if TYPE_CHECKING:
    from torchtex.runs.job import Job
    from torchtex.runs.survey import Survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, ", ".join(DESCRIPTORS)
    add("--descriptor", required=True, metavar="NAME", help=f"one of {names}; or several, as cielab+gabor")
    add(
        "--set",
        action="append",
        default=[],
        type=_setting,
        dest="settings",
        metavar="NAME=VALUE",
        help="an argument of the descriptor, such as window=9 or angles=[0,90]; may be repeated",
    )
    add("--components", type=int, metavar="N", help="keep N principal components, the same for all images")
    add("--grey", action="store_true", help="describe the luma of RGB images, rather than each channel")
    add("--format", choices=["npy", "tif"], help="default: tif for TIFFs and stacks, npy for pictures")
    add_batch_options(parser, overlays=False)


def run(arguments: argparse.Namespace) -> int:
    return run_batch(arguments, lambda survey: _job(arguments, survey))


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, got {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:  # a bare word, as in method=uniform
        return name, value


def _job(arguments: argparse.Namespace, survey: "Survey") -> "Job":
    from torchtex.runs.describing import Features

    settings = dict(arguments.settings)
    value_range = settings.pop("value_range", None)
    descriptor = {**settings, "name": arguments.descriptor}
    job = Features(descriptor, grey=arguments.grey, format=arguments.format, value_range=value_range)
    if arguments.components is not None:
        job.fit_components(arguments.components, survey.inputs, arguments.layers)
    return job
