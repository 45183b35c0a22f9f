"""Segmenting images without training."""

import torch
from torch import Tensor

from torchtex._arrays import Array, image_tensor
from torchtex._checks import check_integer, check_same_device
from torchtex._precision import where_double_works
from torchtex._preparation import data_bars, filled_throughout, is_grey_as_colour
from torchtex._threads import sharing_cores
from torchtex.clustering.context import cluster_by_context
from torchtex.clustering.dictionaries import texton_scorer
from torchtex.clustering.estimators import Centres, Estimator, Gaussians, Histograms
from torchtex.clustering.loops import expand, mean_cost, reassign
from torchtex.costs.examples import Example
from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.scorer import Scorer
from torchtex.labelling.regions import renumber
from torchtex.recipes import Recipe, find_recipe
from torchtex.refining import refine
from torchtex.segmenter import MOST_CLASSES
from torchtex.textons.dictionary import TextonDictionary
from torchtex.textons.points import as_generator


@sharing_cores()
@torch.no_grad()
def cluster(
    batch: Array,
    classes: int | None = None,
    *,
    recipe: str | Recipe = "default",
    dictionary: TextonDictionary | None = None,
    seed: int = 0,
) -> Tensor:
    """Images `(B, C, H, W)` to labels `(B, H, W)`, numbered from 0 in each image. None chooses the count.

    An image that cannot fill `classes`, such as a flat one, gets fewer, and a recipe that ends in connected
    components can give more. `dictionary`, from `fit_dictionary`, replaces each image's own textons.
    A pixel that is NaN or infinite comes out as -1, and so does a data bar along the top or bottom.
    """
    if not (isinstance(batch, Tensor) and batch.dtype == torch.float64 and batch.ndim == 4):
        batch = image_tensor(batch, "batch", "B, C, H, W")
    recipe = find_recipe(recipe)
    check_integer(seed, "seed", 0, 2**63 - 1)
    if classes is not None:
        check_integer(classes, "classes", 1, MOST_CLASSES)
        if classes > (pixels := batch.shape[2] * batch.shape[3]):
            raise ValueError(f"classes must be at most the {pixels} pixels of an image, got {classes}")
    labels = torch.full_like(batch[:, 0], -1, dtype=torch.int64)
    with torch.autocast(batch.device.type, enabled=False):
        for index, image in enumerate(where_double_works(batch)):
            kept = (~data_bars(image[None])[0]).nonzero()[:, 0].tolist()
            rows = slice(kept[0], kept[-1] + 1)
            if (known := image[:, rows].isfinite().all(0)).any():
                count, generator = classes and int(classes), as_generator(seed)
                found = _cluster(
                    filled_throughout(image[None, :, rows]), count, recipe, dictionary, generator
                )
                if known.all():
                    labels[index, rows] = renumber(found).to(labels.device)
                else:  # a class that lies wholly in a hole gets no number
                    labels[index, rows][known] = renumber(found[known]).to(labels.device)
    return labels


def _cluster(
    image: Tensor,
    classes: int | None,
    recipe: Recipe,
    dictionary: TextonDictionary | None,
    generator: torch.Generator,
) -> Tensor:
    if dictionary is None:
        image = image[:, :1] if is_grey_as_colour(image) else image
        scorer = (HistogramScorer if recipe.score == "histogram" else Scorer)(recipe, image.shape[1], 1)
    else:
        scorer = texton_scorer(recipe, image.shape[1], dictionary)
        check_same_device(batch=image, dictionary=dictionary.centres)
    scorer.to(image.device)
    if classes == 1 or (image == image[..., :1, :1]).all():
        return torch.zeros_like(image[0, 0], dtype=torch.int64)
    if recipe.score == "context":
        labels = cluster_by_context(scorer.vectors(image), classes, generator, recipe.network)
    elif recipe.score == "boundaries":
        from torchtex.boundaries.regions import segment_by_boundaries

        labels = segment_by_boundaries(image.float(), regions=classes)[0]
    else:
        estimator = _estimator(image.float(), scorer, generator, own_textons=dictionary is None)
        labels = renumber(estimator.first_labels(classes))
        if recipe.label == "expansion":
            labels = expand(estimator, labels)
        elif recipe.label == "relaxation":
            labels = reassign(estimator, labels, mean_cost(estimator, labels))
        elif recipe.score == "histogram" and recipe.histograms == "border":
            labels = reassign(estimator, labels)
    return refine(labels, image.float(), scorer)


def _estimator(image: Tensor, scorer: Scorer, generator: torch.Generator, *, own_textons: bool) -> Estimator:
    examples = [Example(image, torch.zeros(image.shape[2:], dtype=torch.int64))]
    if isinstance(scorer, HistogramScorer):
        if own_textons:
            scorer.fit_textons(examples, generator)
        return Histograms(image, scorer, generator)
    scorer.fit_axes(examples, generator)
    return (Gaussians if scorer.recipe.score == "mixture" else Centres)(image, scorer, generator)
