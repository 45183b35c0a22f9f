"""Write a map of boundary strengths for each image."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli.batch import add_batch_options, run_batch

if TYPE_CHECKING:
    from torchtex.runs.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--recipe", default="default", metavar="NAME", help="a shipped detector")
    source.add_argument("--model", type=Path, help="a detector that `fit_boundaries` made")
    add_batch_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return run_batch(arguments, lambda _: _job(arguments))


def _job(arguments: argparse.Namespace) -> "Job":
    from torchtex.boundaries.recipes import find_recipe
    from torchtex.runs.detecting import Boundaries

    find_recipe(arguments.recipe)
    return Boundaries(arguments.model or arguments.recipe)
