"""The comparisons of Haddad (2007) and of Chang, Bowyer and Sivagurunath (1999), rerun."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import torch

import torchtex
from benchmarks import unsupervised_sets as sets
from benchmarks.common import timed
from benchmarks.suites import Jobs, run_suite
from torchtex import RECIPES, Recipe
from torchtex.datasets import BSDS, MosaicFolder
from torchtex.metrics import matched_accuracy, score_labels, score_regions

CLASSES = 5  # of a photograph
WINDOWS = (9, 15, 21, 25, 31, 45, 65)
GROUPS = {"whole": "accuracy", "homogeneous": "homogeneous_accuracy", "border": "border_accuracy"}


def _named(prefix: str) -> dict[str, Recipe]:
    return {name: recipe for name, recipe in RECIPES.items() if name.startswith(prefix)}


def _means(rows: list[dict]) -> dict:
    return {key: mean(row[key] for row in rows) for key in rows[0]}


def _supervised(suite: list, recipe: Recipe) -> dict:
    rows, fives = [], []
    for image, truth, samples in suite:
        model, fitting = timed(partial(torchtex.fit_samples, samples, recipe=recipe))
        (labels,), labelling = timed(partial(model, image[None]))
        scores = score_labels(labels, truth, window=recipe.window).scores()
        row = {group: 100 * scores[key] for group, key in GROUPS.items()}
        rows.append(
            row | {"LCE": score_regions(labels, truth).scores()["lce"], "seconds": fitting + labelling}
        )
        fives += [row["whole"]] * (len(samples) == 5)
    return _means(rows) | {"worst of five textures": min(fives)}


def mosaics(data: Path, every: int) -> Jobs:
    """The twelve mosaics with Randen's layouts."""
    suite = [MosaicFolder(data / "mosaics")[index] for index in range(0, 12, every)]
    first = RECIPES["haddad-brodatz-L1"]
    recipes = _named("haddad-brodatz") | {
        f"L1 with {metric}": replace(first, metric=metric) for metric in ("chi2", "emd")
    }
    return {
        name: partial(_supervised, suite, recipe) for name, recipe in (recipes | _named("default")).items()
    }


def windows(data: Path, every: int) -> Jobs:
    """The five mosaics of five textures."""
    suite = [MosaicFolder(data / "mosaics")[index] for index in range(0, 5, every)]
    return {
        f"{code}, {window}": partial(
            _supervised, suite, replace(RECIPES[f"haddad-brodatz-{code}"], window=window)
        )
        for code in ("L1", "L21")
        for window in WINDOWS
    }


def photographs(data: Path, every: int) -> Jobs:
    val, train = BSDS(data / "bsds", "val"), BSDS(data / "bsds", "train")
    suite = [val[index] for index in range(0, len(val), every)]

    def scored(labels: torch.Tensor, truths: torch.Tensor) -> dict:
        scores = score_regions(labels, truths).scores()
        return {"LCE": scores["lce"], "covering": scores["covering"], "regions": len(labels.unique())}

    def agreement() -> dict:
        stacks = [truth.segmentations for _, truth in suite]
        rows = [
            _means([scored(maps[i], maps[torch.arange(len(maps)) != i]) for i in range(len(maps))])
            for maps in stacks
        ]
        return _means(rows) | {"seconds": None}

    def measure(name: str, universal: bool = False) -> dict:
        stream = (train[index][0] for index in range(0, len(train), every))
        dictionary = torchtex.fit_dictionary(stream, recipe=name) if universal else None
        classes, rows = CLASSES if name.startswith("haddad") else None, []
        for image, truth in suite:
            (labels,), seconds = timed(
                partial(torchtex.cluster, image[None], classes, recipe=name, dictionary=dictionary)
            )
            rows.append(scored(labels, truth.segmentations) | {"seconds": seconds})
        return _means(rows)

    names = [*_named("haddad-natural"), *_named("chang"), "default", "photographs"]
    universal = {
        f"{name}, universal": partial(measure, name, True)
        for name in ("haddad-natural-L6", "haddad-natural-L15")
    }
    return {"annotators": agreement} | {name: partial(measure, name) for name in names} | universal


def chang(data: Path, every: int) -> Jobs:
    """Parameters are trained on three other mosaics, then tested on Randen's and on photographs."""
    images, truths = zip(*sets.mosaics(data)[12:15], strict=True)
    val = BSDS(data / "bsds", "val")
    scenes = [(val[index][0], val[index][1].segmentations[0]) for index in range(0, len(val), 10 * every)]
    suites = {"mosaics": sets.randen(data)[::every], "scenes": scenes}

    def rates(recipe: Recipe, pairs: sets.Pairs, given: bool) -> tuple[float, float]:
        found = [
            (torchtex.cluster(i[None], len(t.unique()) if given else None, recipe=recipe)[0], t)
            for i, t in pairs
        ]
        regions = sum(score_regions(*pair, overlap=0.7, connected=True) for pair in found)
        return 100 * mean(matched_accuracy(*pair) for pair in found), 100 * regions.scores()["correct"]

    def measure(name: str) -> dict:
        recipe, row = RECIPES[name], {}
        if name != "default":
            recipe = torchtex.tune_recipe(recipe, images, truths)
        for kind, given in ("mosaics", False), ("mosaics", True), ("scenes", False):
            title = kind + ", count given" * given
            row[f"{title}: pixels"], row[f"{title}: regions"] = rates(recipe, suites[kind], given)
        trained = recipe.descriptor if isinstance(recipe.descriptor, dict) else {}
        chosen = [f"{key} {trained[key]}" for key in ("distance", "size", "window") if key in trained]
        return row | {
            "trained": ", ".join(chosen + [f"threshold {recipe.threshold}"] * (recipe.label == "split-merge"))
        }

    return {name: partial(measure, name) for name in [*_named("chang"), "default"]}


if __name__ == "__main__":
    suites = {"mosaics": mosaics, "windows": windows, "photographs": photographs, "chang": chang}
    run_suite("comparisons", suites, __doc__)
