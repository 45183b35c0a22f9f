"""Write a label map for each image, with a fitted model or without training."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli.batch import add_batch_options, run_batch
from torchtex.cli.recipes import add_recipe_options, chosen_recipe, given_options

if TYPE_CHECKING:
    from torchtex.runs.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--model", type=Path, help="a file that `torchtex fit` saved")
    way.add_argument(
        "--classes", type=class_count, metavar="N|auto", help="find this many classes in each image"
    )
    add_batch_options(parser, volumes=True)
    add(
        "--probabilities",
        type=Path,
        metavar="DIR",
        help="also write each class's probability, in this folder",
    )
    add("--smoothing", type=float, metavar="WEIGHT", help="in place of the model's own; 0 for none")
    add("--objects", action="store_true", help="also measure each connected object, in objects.csv")
    add_recipe_options(parser)


def class_count(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text) >= 1):
        raise argparse.ArgumentTypeError(f"must be auto or a whole number of at least 1, got {text}")
    return text if text == "auto" else int(text)


def run(arguments: argparse.Namespace) -> int:
    if arguments.model and (given := given_options(arguments)):
        raise ValueError(
            f"--{next(iter(given))} goes with --classes: a model keeps the recipe it was fitted with"
        )
    for name in "probabilities", "smoothing":
        if not arguments.model and getattr(arguments, name) is not None:
            raise ValueError(f"--{name} goes with --model")
    return run_batch(arguments, lambda _: _job(arguments))


def _job(arguments: argparse.Namespace) -> "Job":
    from torchtex._checks import check_integer
    from torchtex.runs.segmenting import Cluster, Segment
    from torchtex.segmenter import MOST_CLASSES

    if arguments.model:
        return Segment(arguments.model, smoothing=arguments.smoothing)
    classes = None if arguments.classes == "auto" else arguments.classes
    check_integer(classes or 1, "--classes", 1, MOST_CLASSES)
    return Cluster(classes, recipe=chosen_recipe(arguments), seed=arguments.seed)
