"""Fitting a segmenter to samples, masks or scribbles."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer, check_labels, check_same_device
from torchtex._precision import single_precision
from torchtex.costs.examples import Example, class_counts, labelled_crops
from torchtex.features.missing import fill_missing
from torchtex.recipes import Recipe, find_recipe
from torchtex.segmenter import MOST_CLASSES, Segmenter, is_grey_as_colour
from torchtex.textons.points import as_generator

CROP_MARGIN = 96
TRAINING_FLOATS = 400_000_000  # caps the pixels that are trained on: about 6 million, if they are grey


def fit(
    images: Iterable[Tensor],
    masks: Iterable[Tensor],
    *,
    recipe: str | Recipe = "default",
    ignore: int | None = None,
    seed: int = 0,
) -> Segmenter:
    """Learn from `(C, H, W)` images of any sizes and their `(H, W)` masks, on the images' device.

    Each value in the masks is a class, except -1 and `ignore`, which mark unlabelled pixels.
    """
    named, masks = _named(images, "images"), _listed(masks, "masks")
    if len(named) != len(masks):
        raise ValueError(f"images and masks must be as many, got {len(named)} and {len(masks)}")
    if ignore is not None:
        check_integer(ignore, "ignore", -(2**63))
    for index, (image, mask) in enumerate(zip(named.values(), masks, strict=True)):
        check_labels(mask, f"masks[{index}]", "H, W")
        if mask.shape != image.shape[1:]:
            size = tuple(image.shape[1:])
            raise ValueError(f"masks[{index}] must have its image's size {size}, got {tuple(mask.shape)}")
    masks = [mask.to("cpu", torch.int64) for mask in masks]
    if ignore is not None:
        masks = [mask.masked_fill(mask == ignore, -1) for mask in masks]
    values = torch.cat([mask.unique_consecutive().unique() for mask in masks]).unique()
    values = values[values != -1]
    if not len(values):
        raise ValueError(f"masks must label some pixels, but every one is -1 or ignore={ignore}")
    if len(values) > MOST_CLASSES:
        raise ValueError(f"masks must hold at most {MOST_CLASSES} classes, got {len(values)} values")
    indices = [torch.searchsorted(values, mask.contiguous()).masked_fill_(mask == -1, -1) for mask in masks]
    return _fit(named, indices, values, find_recipe(recipe), seed, samples=False)


def fit_samples(
    samples: Iterable[Tensor | Sequence[Tensor]], *, recipe: str | Recipe = "default", seed: int = 0
) -> Segmenter:
    """Learn class i from `samples[i]`: a `(C, H, W)` image of that texture alone, or a list of them."""
    named, masks, groups = {}, [], _listed(samples, "samples")
    for label, group in enumerate(groups):
        name = f"samples[{label}]"
        for key, image in (_named(group, name) if isinstance(group, Sequence) else {name: group}).items():
            check_images(image, key, axes="C, H, W")
            named[key] = image
            masks.append(torch.tensor(label).expand(image.shape[1:]))
    return _fit(named, masks, torch.arange(len(groups)), find_recipe(recipe), seed, samples=True)


def _listed(items: Iterable, name: str) -> list:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list of tensors, got {type(items).__name__}")
    if not (listed := list(items)):
        raise ValueError(f"{name} must not be empty, got {listed}")
    return listed


def _named(images: Iterable[Tensor], name: str) -> dict[str, Tensor]:
    named = {f"{name}[{index}]": image for index, image in enumerate(_listed(images, name))}
    for key, image in named.items():
        check_images(image, key, axes="C, H, W")
    return named


@single_precision()
def _fit(
    named: dict[str, Tensor], masks: list[Tensor], values: Tensor, recipe: Recipe, seed: int, *, samples: bool
) -> Segmenter:
    generator, images = as_generator(seed), with_same_channels(named)
    model = Segmenter(recipe, images[0].shape[1], len(values)).to(images[0].device)
    known = [image[0].isfinite().all(0) for image in images]
    masks = [mask.where(finite.cpu(), -1) for mask, finite in zip(masks, known, strict=True)]
    if len(empty := values[class_counts(masks, len(values)) == 0]):
        raise ValueError(f"class {int(empty[0])} has no pixels: its images are NaN or infinite there")
    totals = [image[0].where(finite, 0).sum((1, 2)) for image, finite in zip(images, known, strict=True)]
    model.fill = (torch.stack(totals).sum(0) / sum(finite.sum() for finite in known))[:, None, None]
    model.values = values.to(model.fill.device)
    pixels = TRAINING_FLOATS // model.scorer.floats_a_pixel
    crops = labelled_crops(list(map(Example, images, masks)), len(values), CROP_MARGIN, pixels, generator)
    examples = [Example(fill_missing(image, model.fill), mask) for image, mask in crops]
    with torch.autocast(model.fill.device.type, enabled=False):
        model.scorer.fit(examples, generator, samples=samples)
    return model


def with_same_channels(named: dict[str, Tensor]) -> list[Tensor]:
    """The images as float32 batches of one. If all are grey, those saved as RGB become one channel."""
    check_same_device(**named)
    images = [image.detach().float()[None] for image in named.values()]
    greyed = [image[:, :1] if is_grey_as_colour(image) else image for image in images]
    if len({image.shape[1] for image in images}) > 1 or all(image.shape[1] == 1 for image in greyed):
        images = greyed
    for name, image in zip(named, images, strict=True):
        check_images(image[0], name, channels=images[0].shape[1], axes="C, H, W")
    return images
