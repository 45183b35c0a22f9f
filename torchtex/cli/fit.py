"""Fit a model to one sample per texture, or to images with masks or scribbles."""

import argparse
from pathlib import Path

from torchtex.cli.options import add_device, add_stack, chosen_device, mask_value
from torchtex.cli.recipes import add_recipe_options, chosen_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--samples", type=Path, metavar="DIR", help="an image, or a folder of them, per class"
    )
    source.add_argument("--images", type=Path, metavar="DIR", help="images to pair with --masks by name")
    parser.add_argument("--masks", type=Path, metavar="DIR", help="label maps: each value is a class")
    parser.add_argument(
        "--ignore",
        type=mask_value,
        metavar="VALUE",
        help="the value of unlabelled pixels, such as 0 or 0xFF00FF",
    )
    parser.add_argument("--subset", action="store_true", help="pass over images and masks that do not pair")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="of the classes, in order, for areas.csv")
    add_stack(parser)
    add_recipe_options(parser, fitting=True)
    add_device(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL")


def run(arguments: argparse.Namespace) -> None:
    if arguments.images and not arguments.masks:
        raise ValueError(f"--images {arguments.images} needs --masks")
    if arguments.samples and (arguments.masks or arguments.ignore is not None):
        raise ValueError("--masks and --ignore go with --images, not with --samples")

    from torchtex.files.atomic import check_replaceable
    from torchtex.files.masks import as_label
    from torchtex.files.training import read_labelled, read_samples
    from torchtex.fitting import fit, fit_samples, with_same_channels

    recipe, device, seed = chosen_recipe(arguments), chosen_device(arguments), arguments.seed
    check_replaceable(arguments.output)
    if arguments.samples:
        classes = read_samples(arguments.samples, arguments.layers == "pages")
        with_same_channels({name: image for group in classes.values() for name, image in group.items()})
        samples = [[image.to(device) for image in group.values()] for group in classes.values()]
        model = fit_samples(samples, recipe=recipe, seed=seed)
        stems = [name if (arguments.samples / name).is_dir() else Path(name).stem for name in classes]
        model.names = stems if len(set(stems)) == len(stems) else list(classes)
        legend = [f"{label} = {name}" for label, name in enumerate(classes)]
    else:
        images, (masks, colour, palette) = read_labelled(
            arguments.images, arguments.masks, arguments.layers == "pages", arguments.subset
        )
        with_same_channels(images)
        ignore = as_label(arguments.ignore, colour)
        for value in {int(end) for mask in masks for end in mask.aminmax()} - {ignore, -1}:
            if not 0 <= value <= 0xFFFFFF:
                raise ValueError(f"the masks hold {value}, which no label map can; leave it out by --ignore")
        model = fit(
            [image.to(device) for image in images.values()], masks, recipe=recipe, ignore=ignore, seed=seed
        )
        model.colour_masks = colour
        if palette.keys() >= set(values := model.values.tolist()):
            model.palette = [palette[value] for value in values]
        legend = model.class_names
    if names := arguments.names:
        if not len(set(names)) == len(names) == model.classes:
            raise ValueError(
                f"--names must be a different one for each of {', '.join(legend)}; got {' '.join(names)}"
            )
        model.names, legend = names, [f"{label} = {name}" for label, name in zip(legend, names, strict=True)]
    model.save(arguments.output)
    print(f"classes: {', '.join(legend)}\nsaved {arguments.output}")
