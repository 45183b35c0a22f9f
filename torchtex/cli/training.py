"""What `torchtex fit` does: it checks that the classes are ones that a user drew, fits, and reports."""

import argparse
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import add
from pathlib import Path
from statistics import fmean
from typing import Any

from torch import Tensor

from torchtex._preparation import with_same_channels
from torchtex.cli.options import chosen_device
from torchtex.cli.recipes import chosen_recipe
from torchtex.costs.examples import Example
from torchtex.files.colours import WHITE, parse_value
from torchtex.files.training import TrainingSet, read_samples
from torchtex.fitting import fit, fit_samples
from torchtex.metrics.confusion import confusion_matrix
from torchtex.segmenter import Segmenter
from torchtex.volumes.segmenter import VolumeSegmenter

BLANKS = 0, 0xFF, 0xFFFF, WHITE  # what a canvas holds before anything is drawn on it
LEAST_FOUND = 0.02  # IoU, for a model to count as finding a class
LEAST_BESIDE_BLANK = 0.15  # mean IoU: scribbles beside their blank reached 0.04, and real cracks 0.35


def fit_to_samples(arguments: argparse.Namespace) -> Segmenter:
    options, device = _options(arguments), chosen_device(arguments)
    classes = read_samples(arguments.samples, arguments.layers)
    if len(classes) < 2:
        raise ValueError(
            f"{arguments.samples} holds only one class, {min(classes)}; give a file or a folder for each"
        )
    _check_names(arguments.names, list(classes))
    with_same_channels({name: image for group in classes.values() for name, image in group.items()})
    samples = [[image.to(device) for image in group.values()] for group in classes.values()]
    model = fit_samples(samples, **options)
    stems = [name if (arguments.samples / name).is_dir() else Path(name).stem for name in classes]
    model.names = arguments.names or (stems if len(set(stems)) == len(stems) else list(classes))
    print("classes:", ", ".join(f"{label} = {name}" for label, name in enumerate(arguments.names or classes)))
    _report(model)
    return model


def fit_to_masks(arguments: argparse.Namespace) -> Segmenter:
    options, device = _options(arguments), chosen_device(arguments)
    reading = {name: getattr(arguments, name) for name in ("ignore", "subset", "layers", "spacing")}
    data = TrainingSet(arguments.images, arguments.masks, **reading)
    images, masks = zip(*(data[index] for index in range(len(data))), strict=True)
    _check_channels(data, images)
    shares = _shares(masks)
    _check_classes(data, shares)
    _check_names(arguments.names, [_spelt(value, data) for value in shares])
    _describe(data, shares, arguments.names)
    images = tuple(image.to(device) for image in images)
    model = fit(images, masks, spacing=data.spacing.sides if data.spacing else None, **options)
    if isinstance(model, VolumeSegmenter) and data.spacing:
        model.unit = data.spacing.unit
    _check_finds(model, [*map(Example, images, masks)], data, shares)
    model.colour_masks, model.names = data.legend.colours, arguments.names
    if data.legend.palette.keys() >= shares.keys():
        model.palette = [data.legend.palette[value] for value in shares]
    _report(model)
    return model


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    recipe = chosen_recipe(arguments)
    return {"recipe": recipe, "seed": arguments.seed, "smoothing": arguments.smoothing, "progress": True}


def _report(model: Segmenter) -> None:
    """The scores on labelled pixels that were held out of training, if the recipe holds any out."""
    if not model.validation:
        return
    accuracy, *ious = (
        "-" if score is None else f"{score:.1%}"
        for score in (model.validation["accuracy"], *model.validation["iou"])
    )
    listed = ", ".join(f"{name}: {iou}" for name, iou in zip(model.class_names, ious, strict=True))
    print(f"held-out accuracy {accuracy}; held-out IoU of class {listed}")


def _shares(masks: Sequence[Tensor]) -> dict[int, float]:
    """Each class's share of the labelled pixels, in order of value."""
    counts: Counter[int] = Counter()
    for mask in masks:
        counts.update(
            dict(zip(*(part.tolist() for part in mask[mask != -1].unique(return_counts=True)), strict=True))
        )
    return {value: counts[value] / counts.total() for value in sorted(counts)}


def _spelt(value: int, data: TrainingSet) -> str:
    return f"0x{value:06X}" if data.legend.colours else str(value)


def _no_data(data: TrainingSet) -> set[float]:
    return {pair.mask.no_data for pair in data.pairs if pair.mask.no_data is not None}


def _check_channels(data: TrainingSet, images: Sequence[Tensor]) -> None:
    for item, image in zip(data.items, images, strict=True):
        if len(image) != len(images[0]):
            raise ValueError(f"{data.items[0]} has {len(images[0])} channels but {item} has {len(image)}")


def _check_classes(data: TrainingSet, shares: dict[int, float]) -> None:
    held = ", ".join(_spelt(value, data) for value in sorted(data.legend.values)[:20])
    habitual = data.ignore is None or parse_value(data.ignore)[0] in (-1, 0, 0xFF, WHITE, *_no_data(data))
    if not habitual and data.legend.values.isdisjoint(data.legend.named(data.ignore)):
        raise ValueError(f"--ignore {data.ignore} matches nothing in the masks, which hold {held}")
    for value in shares:
        if not 0 <= value <= WHITE:
            raise ValueError(f"the masks hold {value}, which no label map can; leave it out by --ignore")
    if len(shares) < 2:
        causes = [f"--ignore {data.ignore} is unlabelled"] * (data.ignore is not None)
        causes += [f"they declare {value:g} as no data" for value in _no_data(data)]
        classes = f"only one class, {_spelt(min(shares), data)}" if shares else "no class"
        raise ValueError(
            f"the masks label {classes}{''.join(f', and {cause}' for cause in causes)}; a model needs two, "
            "so label some of the background too"
        )


def _check_names(names: list[str] | None, classes: list[str]) -> None:
    if names and not len(set(names)) == len(names) == len(classes):
        raise ValueError(
            f"--names must be a different one for each of {', '.join(classes)}; got {' '.join(names)}"
        )


def _describe(data: TrainingSet, shares: dict[int, float], names: list[str] | None) -> None:
    for value in sorted(_no_data(data)):
        print(f"the masks declare {value:g} as no data, so those pixels are unlabelled")
    labels = [_spelt(value, data) for value in shares]
    labels = [f"{label} = {name}" for label, name in zip(labels, names, strict=True)] if names else labels
    listed = ", ".join(
        f"{label} ({100 * share:.{1 if share >= 0.001 else 4}f}%)"
        for label, share in zip(labels, shares.values(), strict=True)
    )
    print(f"classes, with their shares of the labelled pixels: {listed}")
    if data.spacing:
        print(f"fitting a volume model, for voxels of {data.spacing} (--stack makes a 2-D one)", flush=True)
    else:
        stacks = any(len(pair.header.sizes) > 1 and pair.header.has_slices for pair in data.pairs)
        print("fitting a 2-D model" + ", page by page (--spacing makes a volume model)" * stacks, flush=True)


def _check_finds(
    model: Segmenter, examples: Sequence[Example], data: TrainingSet, shares: dict[int, float]
) -> None:
    """Held-out scores usually show that a model finds its classes. If not, it labels its training images."""
    held_out = model.validation["iou"] if model.validation else [None] * len(shares)
    ious = {value: iou for value, iou in zip(shares, held_out, strict=True) if iou is not None}
    found = ious if len(ious) == len(shares) and _found(ious) > 1 else _training_ious(model, examples)
    largest = max(shares, key=shares.__getitem__)
    name, others = _spelt(largest, data), [(found | ious)[value] for value in shares if value != largest]
    undrawn = largest in BLANKS and shares[largest] > 0.5 and data.ignore != "-1"
    if undrawn and (_found(found) < 2 or fmean(others) < LEAST_BESIDE_BLANK):
        raise ValueError(
            f"the model finds little but one class, so it is not saved: {name} is {shares[largest]:.1%} of "
            f"the masks, and the others' mean IoU is {fmean(others):.1%}. If that is what you left undrawn, "
            f"pass --ignore {name}; if it is a class, label more of the others, or pass --ignore -1"
        )
    if _found(found) < 2:
        raise ValueError(
            "the model finds only one class, so it is not saved: the classes look alike, or the masks do not "
            "lie on their images"
        )


def _found(ious: dict[int, float]) -> int:
    return sum(iou >= LEAST_FOUND for iou in ious.values())


def _training_ious(model: Segmenter, examples: Sequence[Example]) -> dict[int, float]:
    """On as few of the images as hold every class."""
    wanted, counts = set(model.values.tolist()), []
    for image, mask in examples:
        if wanted & (held := set(mask.unique().tolist())):
            wanted -= held
            counts.append(confusion_matrix(model(image[None])[0], mask))
    return reduce(add, counts).iou
