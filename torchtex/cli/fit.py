"""Fit a model to one sample per texture, or to images or volumes with masks or scribbles."""

import argparse
from pathlib import Path

from torchtex.cli.options import add_device, add_stack, mask_value
from torchtex.cli.recipes import add_recipe_options
from torchtex.files.spacing import Spacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source, add = parser.add_mutually_exclusive_group(required=True).add_argument, parser.add_argument
    source("--samples", type=Path, metavar="DIR", help="an image, or a folder of them, per class")
    source("--images", type=Path, metavar="DIR", help="images or volumes to pair with --masks by name")
    add("--masks", type=Path, metavar="DIR", help="label maps: each value is a class")
    add("--ignore", type=mask_value, metavar="VALUE", help="of unlabelled pixels, such as 0 or 0xFF00FF")
    add("--subset", action="store_true", help="pass over images and masks that do not pair")
    add("--names", nargs="+", metavar="NAME", help="of the classes, in order, for areas.csv")
    add("--spacing", nargs="+", metavar="Z,Y,X", help="take stacks as volumes of such voxels: 5,0.2,0.2um")
    add("--smoothing", type=float, metavar="WEIGHT", help="0 for none (default: chosen by the fit)")
    add_stack(parser)
    add_recipe_options(parser, fitting=True)
    add_device(parser)
    add("-o", "--output", type=Path, required=True, metavar="MODEL")


def run(arguments: argparse.Namespace) -> None:
    if arguments.images and not arguments.masks:
        raise ValueError(f"--images {arguments.images} needs --masks")
    if arguments.samples and (arguments.masks or arguments.ignore is not None or arguments.spacing):
        raise ValueError("--masks, --ignore and --spacing go with --images, not with --samples")
    if arguments.spacing:
        arguments.spacing = Spacing.parse(",".join(arguments.spacing), volume=True)

    from torchtex.cli.training import fit_to_masks, fit_to_samples
    from torchtex.files.atomic import check_replaceable

    check_replaceable(arguments.output)
    (fit_to_samples if arguments.samples else fit_to_masks)(arguments).save(arguments.output)
    print(f"saved {arguments.output}")
