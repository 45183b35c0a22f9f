"""The comparison of Chang, Bowyer and Sivagurunath (1999, section 3): train, then test on other images."""

from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import mean

import torch
from torch import Tensor

import torchtex
from benchmarks.paper_sets import Item, clustered, items, named
from benchmarks.suites import Jobs, run_suite
from benchmarks.unsupervised_sets import Pairs
from torchtex import RECIPES, Recipe
from torchtex.clustering.tuning import regions_found
from torchtex.metrics import matched_accuracy, score_regions

KINDS = ("mosaics", "scenes")
OVERLAP = 0.7


def _training_set(data: Path, kind: str) -> list[Item]:
    """The Brodatz mosaics that have other layouts than Randen's, or ten scenes as in the paper."""
    return items(data, "mosaics")[12:] if kind == "mosaics" else items(data, "train", 20)


def _test_set(data: Path, kind: str, every: int) -> list[Item]:
    return items(data, "randen" if kind == "mosaics" else "val", every)


@cache
def _truth(item: Item) -> Tensor:
    """Of a scene's annotations, the one with fewest regions: the paper marks only large textured areas."""
    truth = item.load()[1]
    return truth if isinstance(truth, Tensor) else min(truth.segmentations, key=lambda m: len(m.unique()))


@cache
def _trained(data: Path, kind: str, name: str) -> Recipe:
    suite = _training_set(data, kind)
    if name == "default":
        return RECIPES[name]
    return torchtex.tune_recipe(name, [item.load()[0] for item in suite], map(_truth, suite))


def _rates(suite: list[Item], recipe: Recipe, count_given: bool = False) -> dict:
    counts = [len(_truth(item).unique()) if count_given else None for item in suite]
    return _scored(
        [(clustered(item, recipe, n), _truth(item)) for item, n in zip(suite, counts, strict=True)]
    )


def _scored(pairs: Pairs) -> dict:
    """Percentages of pixels right and of true regions found. A region is a label, or a connected piece."""
    row = {"pixels": 100 * mean(matched_accuracy(*pair) for pair in pairs)}
    for column, connected in ("by label", False), ("connected", True):
        counts = sum(
            score_regions(*pair, overlap=OVERLAP, overlaps=[], connected=connected) for pair in pairs
        )
        row[column] = 100 * counts.scores()["correct"]
    # The same labels, once pieces under 0.5% of the image have joined their neighbours.
    tidy = sum(
        score_regions(torchtex.connected_regions(labels), truth, overlap=OVERLAP, overlaps=[], connected=True)
        for labels, truth in pairs
    )
    return row | {
        "without specks": 100 * tidy.scores()["correct"],
        "tuning's measure": sum(regions_found(*pair) for pair in pairs),
        "labels": mean(len(labels.unique()) for labels, _ in pairs),
        "true labels": mean(len(truth.unique()) for _, truth in pairs),
    }


def _one_label(suite: list[Item]) -> dict:
    """What a method must beat: the rates of giving every pixel the same label."""
    return _scored([(torch.zeros_like(truth), truth) for truth in map(_truth, suite)])


def _parameters(recipe: Recipe) -> str:
    descriptor = recipe.descriptor if isinstance(recipe.descriptor, dict) else {}
    chosen = {key: descriptor[key] for key in ("distance", "size", "window") if key in descriptor}
    if recipe.label == "split-merge":
        chosen["threshold"] = recipe.threshold
    return ", ".join(f"{key} {value}" for key, value in chosen.items())


def chang(data: Path, every: int) -> Jobs:
    def measure(kind: str, name: str, count: str) -> dict:
        recipe = _trained(data, kind, name)
        return _rates(_test_set(data, kind, every), recipe, count == "given") | {
            "trained": _parameters(recipe)
        }

    rows = product(KINDS, [*named("chang"), "default"], ("chosen", "given"))
    return {", ".join(row): partial(measure, *row) for row in rows} | {
        f"{kind}, one label": partial(_one_label, _test_set(data, kind, every)) for kind in KINDS
    }


def training(data: Path, every: int) -> Jobs:
    """Each setting's rates on the training images, which show whether a measure tells the settings apart."""
    return {
        f"{kind}, {name}, {_parameters(variant)}": partial(
            _rates, _training_set(data, kind)[::every], variant
        )
        for kind, name in product(KINDS, named("chang"))
        for variant in torchtex.recipe_variants(name)
    }


def gabor(data: Path, every: int) -> Jobs:
    """GABOR-CLST on the mosaics, changed in one point that the paper leaves open, and given the count."""
    recipe = RECIPES["chang-gabor-clst"]
    variants = {
        "as named": recipe,
        "gain 64": replace(recipe, descriptor={"name": "even-gabor", "gain": 64}),
        "with position": replace(recipe, position=True),
    }
    suite = _test_set(data, "mosaics", every)
    sets = {"all": suite, "five textures": [item for item in suite if len(_truth(item).unique()) == 5]}
    return {
        f"{kind}, {name}": partial(_rates, sets[kind], variants[name], True)
        for kind, name in product(sets, variants)
    }


if __name__ == "__main__":
    run_suite("comparisons", {"chang": chang, "training": training, "gabor": gabor}, __doc__)
