"""Choosing a recipe's parameters on a training set (Chang, Bowyer and Sivagurunath, 1999, section 3.1)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from torch import Tensor

from torchtex._checks import check_images, check_labels
from torchtex.clustering.run import cluster
from torchtex.metrics.labels import matched_accuracy
from torchtex.metrics.regions import KINDS, score_regions
from torchtex.recipes import Recipe, find_recipe

WINDOWS, THRESHOLDS = (8, 16, 32), (0.5, 1.0, 1.5)


def tune_recipe(
    recipe: str | Recipe | Sequence[str | Recipe],
    images: Iterable[Tensor],
    truths: Iterable[Tensor],
    *,
    count_given: bool = False,
    seed: int = 0,
) -> Recipe:
    """The variant of `recipe` under which `cluster` finds most of the true regions.

    Images are `(C, H, W)` and truths `(H, W)`. The variants are those of `recipe_variants`, or a list of your
    own. The measure is `regions_found`, and matched accuracy breaks ties.
    With `count_given`, each image is clustered into its truth's classes.
    """
    images, truths = list(images), list(truths)
    if not images or len(images) != len(truths):
        raise ValueError(
            f"images and truths must be as many, and not empty, got {len(images)} and {len(truths)}"
        )
    for index, (image, truth) in enumerate(zip(images, truths, strict=True)):
        check_images(image, f"images[{index}]", axes="C, H, W")
        check_labels(truth, f"truths[{index}]", "H, W")
    variants = (
        recipe_variants(recipe) if isinstance(recipe, (str, Recipe)) else list(map(find_recipe, recipe))
    )
    if not variants:
        raise ValueError(f"recipe must not be an empty list, got {recipe!r}")

    def merit(variant: Recipe) -> tuple[float, float]:
        regions = pixels = 0.0
        for image, truth in zip(images, truths, strict=True):
            classes = len(truth[truth >= 0].unique()) if count_given else None
            labels = cluster(image[None], classes, recipe=variant, seed=seed)[0]
            regions += regions_found(labels, truth)
            pixels += matched_accuracy(labels, truth)
        return regions, pixels

    return max(variants, key=merit)


def regions_found(labels: Tensor, truth: Tensor) -> float:
    """How many true regions are correct by Hoover's test, averaged over overlaps from 51% to 100%.

    The paper counts at 70% alone, where a few images give many settings the same count. A region is a label
    and not a connected piece, or one speck would turn a correct region into a split one.
    """
    counts = score_regions(labels, truth)
    return float(counts.hoover[0, :, KINDS.index("correct")].mean())


def recipe_variants(recipe: str | Recipe) -> list[Recipe]:
    """The grid of Table 1 for co-occurrence and Laws features, and of thresholds for split-and-merge.

    A "histogram" recipe varies its window instead. Any other has itself alone.
    """
    recipe = find_recipe(recipe)
    given: dict[str, Any] = (
        dict(recipe.descriptor) if isinstance(recipe.descriptor, Mapping) else {"name": recipe.descriptor}
    )
    descriptors = [recipe.descriptor]
    if given["name"] == "glcm":
        descriptors = [{**given, "distance": d, "window": w} for d, w in product((1, 3, 5), WINDOWS)]
    elif given["name"] == "laws":
        descriptors = [
            {**given, **_laws_masks(given, s), "window": w} for s, w in product((3, 5, 7), WINDOWS)
        ]
    thresholds = THRESHOLDS if recipe.label == "split-merge" else (recipe.threshold,)
    windows = (15, 25, 35, 45) if recipe.score == "histogram" else (recipe.window,)
    grid = product(descriptors, thresholds, windows)
    return [replace(recipe, descriptor=d, threshold=t, window=w) for d, t, w in grid]


def _laws_masks(given: Mapping[str, Any], size: int) -> dict[str, Any]:
    """Three taps hold no ripple or wave, so the spot stands in."""
    masks = given.get("masks")
    if masks and size == 3:
        masks = [mask.translate(str.maketrans("RWO", "SSS")) for mask in masks]
    return {"size": size, "masks": masks}
