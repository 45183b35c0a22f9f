"""Fitting a boundary detector to images and their masks."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex._arrays import Array, label_tensor
from torchtex._checks import check_integer, check_same_device
from torchtex._precision import without_autocast
from torchtex._preparation import known_pixels
from torchtex._threads import sharing_cores
from torchtex.boundaries.cues import as_photographs, unit_lab
from torchtex.boundaries.detector import BoundaryDetector
from torchtex.boundaries.exposure import stretched
from torchtex.boundaries.loading import blank_detector, load_boundaries
from torchtex.boundaries.recipes import BoundaryRecipe, find_recipe
from torchtex.boundaries.targets import boundary_target
from torchtex.features.missing import fill_missing
from torchtex.textons.points import as_generator

DICTIONARY_IMAGES = 50


@sharing_cores()
@torch.inference_mode(False)
def fit_boundaries(
    images: Iterable[Array],
    masks: Iterable[Array],
    *,
    recipe: str | BoundaryRecipe = "default",
    ignore: int | None = None,
    steps: int = 200,
    pretrained: bool | BoundaryDetector = True,
    seed: int = 0,
) -> BoundaryDetector:
    """Learn where the labels of `masks` change, from `(C, H, W)` images of any sizes, on their device.

    A mask is `(H, W)`, or `(N, H, W)` with a layer per annotator; -1 and `ignore` mark unlabelled pixels.
    Missing pixels are unlabelled too.
    "default" and "deep" go on from their shipped weights if `pretrained`. That may also be a detector to go
    on from, with its own recipe. A network trains for `steps` steps.
    """
    chosen, generator = find_recipe(recipe), as_generator(seed)
    check_integer(steps, "steps")
    photographs = [as_photographs(image, f"images[{index}]", "C, H, W") for index, image in enumerate(images)]
    masks = list(masks)
    if not masks or len(photographs) != len(masks):
        raise ValueError(
            f"images and masks must be as many and not none, got {len(photographs)} and {len(masks)}"
        )
    if ignore is not None:
        check_integer(ignore, "ignore", -(2**63))
    resume = isinstance(pretrained, BoundaryDetector) or (pretrained and recipe in ("default", "deep"))
    if isinstance(pretrained, BoundaryDetector):
        detector = copy.deepcopy(pretrained)
    else:
        detector = load_boundaries(str(recipe)) if resume else blank_detector(chosen)
    labs, targets = [], []
    for index, (image, mask) in enumerate(zip(photographs, masks, strict=True)):
        check_same_device(**{"images[0]": photographs[0], f"images[{index}]": image})
        target = boundary_target(_layers(mask, f"masks[{index}]", image, ignore))
        if (target >= 0).any():
            margins = 0, -image.shape[2] % detector.cell, 0, -image.shape[1] % detector.cell
            labs.append(pad(unit_lab(fill_missing(stretched(image[None]), 0.5)), margins, "replicate"))
            targets.append(pad(target, margins, value=-1))
    if not any((target > 0).any() for target in targets):
        raise ValueError("masks must show a border between two labels, away from unlabelled pixels; got none")
    with torch.no_grad(), without_autocast(photographs[0]):
        detector.to(photographs[0].device)
        for cue in [] if resume else detector.cues:
            cue.fit(labs[:: -(-len(labs) // DICTIONARY_IMAGES)], generator)
        detector.round_weights()
        detector.fit_model(labs, targets, steps, generator)
        detector.round_weights()
    return detector


def _layers(mask: Array, name: str, image: Tensor, ignore: int | None) -> Tensor:
    mask = label_tensor(mask, name, "N, H, W" if getattr(mask, "ndim", 2) == 3 else "H, W")
    if mask.shape[-2:] != image.shape[1:]:
        raise ValueError(
            f"{name} must have its image's size {tuple(image.shape[1:])}, got {tuple(mask.shape)}"
        )
    layers = mask.to(image.device).reshape(-1, *image.shape[1:]).masked_fill(~known_pixels(image[None]), -1)
    return layers if ignore is None else layers.masked_fill(layers == ignore, -1)
