"""Fitting a segmenter to samples, masks or scribbles."""

from collections.abc import Iterable, Sequence
from itertools import compress

import torch
from torch import Tensor

from torchtex._arrays import Array, image_tensor, label_tensor
from torchtex._checks import check_integer
from torchtex._precision import single_precision
from torchtex._preparation import (
    has_flat_class,
    known_pixels,
    usual_pixel,
    with_same_channels,
    without_bars,
)
from torchtex._progress import progress_bar
from torchtex._threads import sharing_cores
from torchtex.costs.calibration import pooled, summary, temperature, try_out
from torchtex.costs.context.fitting import fit_to_masks, fit_to_samples, work
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.examples import Example, class_counts, labelled_crops
from torchtex.costs.scale import check_one_scale, scale_of
from torchtex.features.missing import fill_missing
from torchtex.recipes import Recipe, find_recipe
from torchtex.segmenter import MOST_CLASSES, Segmenter, checked_smoothing
from torchtex.textons.points import as_generator
from torchtex.volumes.fitting import fit_to_slabs, labelled_slabs, sample_slices, volume_work
from torchtex.volumes.segmenter import VolumeSegmenter

CROP_MARGIN = 96
TRAINING_FLOATS = 400_000_000  # caps the pixels that are trained on: about 5 million, if they are grey
CALIBRATION_EXAMPLES = 6  # for the papers' recipes
PATIENCE = 2  # seconds before a fit shows its progress


def fit(
    images: Iterable[Array],
    masks: Iterable[Array],
    *,
    recipe: str | Recipe = "default",
    ignore: int | None = None,
    seed: int = 0,
    smoothing: float | None = None,
    spacing: Sequence[float] | None = None,
    progress: bool = True,
) -> Segmenter:
    """Learn from `(C, H, W)` images of any sizes and their `(H, W)` masks, on the images' device.

    Each value in the masks is a class, except -1 and `ignore`, which mark unlabelled pixels. `smoothing`
    is the Potts weight; None chooses it. With `progress`, a long fit shows a bar on a terminal.
    `(C, D, H, W)` volumes with `(D, H, W)` masks give a `VolumeSegmenter`. Their voxels are cubes, or have
    the `spacing` (z, y, x).
    """
    images, masks = listed(images, "images"), listed(masks, "masks")
    if spacing is None and (getattr(images[0], "ndim", 0), getattr(masks[0], "ndim", 0)) == (4, 3):
        spacing = 1, 1, 1
    named = _named(images, "images", "C, H, W" if spacing is None else "C, D, H, W")
    if len(named) != len(masks):
        raise ValueError(f"images and masks must be as many, got {len(named)} and {len(masks)}")
    if ignore is not None:
        check_integer(ignore, "ignore", -(2**63))
    indices, values = class_indices(masks, [image.shape[1:] for image in named.values()], ignore)
    if spacing is not None:
        return _fit_volumes(named, indices, values, find_recipe(recipe), seed, smoothing, progress, spacing)
    return _fit(named, indices, values, find_recipe(recipe), seed, smoothing, progress, samples=False)


def fit_samples(
    samples: Iterable[Array | Sequence[Array]],
    *,
    recipe: str | Recipe = "default",
    seed: int = 0,
    smoothing: float | None = None,
    progress: bool = True,
) -> Segmenter:
    """Learn class i from `samples[i]`: a `(C, H, W)` image of that texture alone, or a list of them."""
    named, masks, groups = {}, [], listed(samples, "samples")
    for label, group in enumerate(groups):
        name = f"samples[{label}]"
        images = _named(group, name) if isinstance(group, Sequence) else {name: image_tensor(group, name)}
        named.update(images)
        masks += [torch.tensor(label).expand(image.shape[1:]) for image in images.values()]
    values = torch.arange(len(groups))
    return _fit(named, masks, values, find_recipe(recipe), seed, smoothing, progress, samples=True)


def class_indices(
    masks: Sequence[Array], sizes: Sequence[Sequence[int]], ignore: int | None
) -> tuple[list[Tensor], Tensor]:
    """The masks as indices into the values that they hold, and those values. Unlabelled is -1."""

    def checked(index: int) -> Tensor:
        mask = label_tensor(masks[index], f"masks[{index}]", ", ".join("DHW"[-len(sizes[index]) :])).cpu()
        if mask.shape != (size := tuple(sizes[index])):
            raise ValueError(f"masks[{index}] must have its image's size {size}, got {tuple(mask.shape)}")
        return mask if ignore is None else mask.masked_fill(mask == ignore, -1)

    # One at a time, since a mask of int64 is larger than its image.
    values = torch.cat([checked(index).unique_consecutive().unique() for index in range(len(masks))]).unique()
    values = values[values != -1]
    if not len(values):
        raise ValueError(f"masks must label some pixels, but every one is -1 or ignore={ignore}")
    if len(values) > MOST_CLASSES:
        raise ValueError(f"masks must hold at most {MOST_CLASSES} classes, got {len(values)} values")
    indices = [
        torch.searchsorted(values, mask.contiguous(), out_int32=True).short().masked_fill_(mask == -1, -1)
        for mask in map(checked, range(len(masks)))
    ]
    return indices, values


def listed(items: Iterable, name: str) -> list:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list of tensors, got {type(items).__name__}")
    if not (found := list(items)):
        raise ValueError(f"{name} must not be empty, got {found}")
    return found


def _named(images: Iterable[Array], name: str, axes: str = "C, H, W") -> dict[str, Tensor]:
    named = {f"{name}[{index}]": image for index, image in enumerate(listed(images, name))}
    return {key: image_tensor(image, key, axes) for key, image in named.items()}


@sharing_cores()
@single_precision()
@torch.inference_mode(False)
@torch.no_grad()
def _fit(
    named: dict[str, Tensor],
    masks: list[Tensor],
    values: Tensor,
    recipe: Recipe,
    seed: int,
    smoothing: float | None,
    progress: bool,
    *,
    samples: bool,
) -> Segmenter:
    generator, images = as_generator(seed), with_same_channels(named)
    smoothing = stated_smoothing(smoothing, recipe)
    check_one_scale(dict(zip(named, images, strict=True)))
    model = Segmenter(recipe, images[0].shape[1], len(values)).to(images[0].device)
    masks = [mask.where(known_pixels(image)[0].cpu(), -1) for image, mask in zip(images, masks, strict=True)]
    model.skips_bars = not has_flat_class(images, masks, len(values))
    for index, image in enumerate(images if model.skips_bars else ()):
        images[index], bars = without_bars(image)
        masks[index][bars[0].cpu()] = -1
    _check_classes(masks, values)
    model.values, model.fill = values.to(model.fill.device), usual_pixel(images)
    scorer = model.scorer
    pixels = TRAINING_FLOATS // scorer.floats_a_pixel
    crops = labelled_crops(list(map(Example, images, masks)), len(values), CROP_MARGIN, pixels, generator)
    examples = [Example(fill_missing(image, model.fill), mask) for image, mask in crops]
    with torch.autocast(model.fill.device.type, enabled=False):
        if isinstance(scorer, ContextScorer):
            steps = work([mask for _, mask in examples], len(values), collaged=samples)
            with progress_bar("fitting", steps, "steps", progress, PATIENCE) as bar:
                fit_scorer = fit_to_samples if samples else fit_to_masks
                model.validation = summary(fit_scorer(scorer, examples, smoothing, generator, bar.update))
        else:
            scorer.fit(examples, generator)
            model.smoothing = model.smoothing if smoothing is None else smoothing
            _calibrate(model, examples)
        model.familiarity.fit([image for image, _ in examples], generator)
    model.scale = scale_of([image for image, _ in crops])
    return model


@sharing_cores()
@sharing_cores()
@single_precision()
@torch.inference_mode(False)
@torch.no_grad()
def _fit_volumes(
    named: dict[str, Tensor],
    masks: list[Tensor],
    values: Tensor,
    recipe: Recipe,
    seed: int,
    smoothing: float | None,
    progress: bool,
    spacing: Sequence[float],
) -> VolumeSegmenter:
    generator, smoothing = as_generator(seed), stated_smoothing(smoothing, recipe)
    tall = with_same_channels({name: volume.flatten(1, 2) for name, volume in named.items()})
    volumes = [image[0].unflatten(1, mask.shape[:2]) for image, mask in zip(tall, masks, strict=True)]
    model = VolumeSegmenter(recipe, len(volumes[0]), len(values), spacing).to(volumes[0].device)
    masks = [
        mask.where(known_pixels(one[None])[0].cpu(), -1) for one, mask in zip(volumes, masks, strict=True)
    ]
    _check_classes(masks, values)
    labelled = [mask.max() >= 0 for mask in masks]
    volumes, masks = list(compress(volumes, labelled)), list(compress(masks, labelled))
    curves = model.brightness.fit(volumes, masks, len(values))
    samples = sample_slices(volumes, curves)
    model.values, model.fill = values.to(model.fill.device), usual_pixel(samples)
    pixels = TRAINING_FLOATS // (2 * model.scorer.floats_a_pixel)  # the guesses double the cues
    slabs = labelled_slabs(model, volumes, curves, masks, CROP_MARGIN, pixels, generator)
    steps = volume_work(len(slabs), len(values))
    with (
        torch.autocast(model.fill.device.type, enabled=False),
        progress_bar("fitting", steps, "steps", progress, PATIENCE) as bar,
    ):
        model.validation = summary(fit_to_slabs(model, slabs, smoothing, generator, bar.update))
        model.familiarity.fit([fill_missing(sample, model.fill) for sample in samples], generator)
    return model


def stated_smoothing(smoothing: float | None, recipe: Recipe) -> float | None:
    if smoothing is not None:
        return checked_smoothing(smoothing)
    return 0.0 if recipe.label == "nearest" else None


def _check_classes(masks: Sequence[Tensor], values: Tensor) -> None:
    if len(empty := values[class_counts(masks, len(values)) == 0]):
        raise ValueError(f"class {int(empty[0])} has no pixels: its images are NaN or infinite there")


def _calibrate(model: Segmenter, examples: Sequence[Example]) -> None:
    """The papers' scores have too few parameters to learn pixels by heart, so none is held out for this."""
    trials = []
    for image, mask in examples[:: 1 + len(examples) // CALIBRATION_EXAMPLES]:
        costs = model.score(image)
        trials.append(try_out(costs, costs.min(1).indices, mask, model.smoothing))
    model.scorer.setting = model.scorer.setting._replace(temperature=temperature(pooled(trials)))
