"""Write a label map for each image, with a fitted model or without training."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from torchtex.cli import report
from torchtex.cli.options import add_device, chosen_device
from torchtex.cli.recipes import add_recipe_options, chosen_recipe, given_options

if TYPE_CHECKING:
    from torch import Tensor

# Maps a batch of one image to its labels, and the value that stands for unlabelled in their file.
Labeller = Callable[["Tensor"], tuple["Tensor", int]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--model", type=Path, help="a file that `torchtex fit` saved")
    way.add_argument(
        "--classes", type=class_count, metavar="N|auto", help="find this many classes in each image"
    )
    add_recipe_options(parser)
    parser.add_argument("--seed", type=int, default=0)
    add_device(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")


def class_count(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text) >= 1):
        raise argparse.ArgumentTypeError(f"must be auto or a whole number of at least 1, got {text}")
    return text if text == "auto" else int(text)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from torchtex.files.atomic import check_replaceable
    from torchtex.files.folders import plan_outputs
    from torchtex.files.images import read_image
    from torchtex.files.labels import write_labels

    device = chosen_device(arguments)
    label = _fitted(arguments) if arguments.model else _untrained(arguments)
    outputs = plan_outputs(arguments.inputs, arguments.output, ".png")
    for output in outputs.values():
        check_replaceable(output)
    blanks = []
    for path, output in tqdm(outputs.items(), unit="image", disable=None, leave=False):
        try:
            labels, unlabelled = label(read_image(path)[None].to(device))
        except (ValueError, OSError) as error:
            report(error if str(path) in str(error) else ValueError(f"{path}: {error}"))
            continue
        write_labels(output, labels[0], unlabelled)
        blanks.append(unlabelled)
    if blanks:
        count, blank = len(blanks), ", or in deeper files ".join(map(str, sorted(set(blanks))))
        print(f"wrote {count} of {len(outputs)} label maps to {arguments.output}; {blank} means unlabelled")
    return int(len(blanks) < len(outputs))


def _fitted(arguments: argparse.Namespace) -> Labeller:
    from torchtex.files.labels import unlabelled_value
    from torchtex.segmenter import load

    if given := given_options(arguments):
        raise ValueError(
            f"--{next(iter(given))} goes with --classes: a model keeps the recipe it was fitted with"
        )
    model = load(arguments.model).to(chosen_device(arguments))
    unlabelled = unlabelled_value(model.values.tolist(), model.colour_masks)
    return lambda batch: (model(batch), unlabelled)


def _untrained(arguments: argparse.Namespace) -> Labeller:
    from torchtex._checks import check_integer
    from torchtex.clustering.run import cluster
    from torchtex.files.labels import unlabelled_value
    from torchtex.segmenter import MOST_CLASSES

    recipe, classes = chosen_recipe(arguments), None if arguments.classes == "auto" else arguments.classes
    check_integer(classes or 1, "--classes", 1, MOST_CLASSES)
    check_integer(arguments.seed, "--seed", 0, 2**63 - 1)

    def label(batch: "Tensor") -> tuple["Tensor", int]:
        labels = cluster(batch, classes, recipe=recipe, seed=arguments.seed)
        return labels, unlabelled_value(range(max(int(labels.max()), 0) + 1), colour=False)

    return label
