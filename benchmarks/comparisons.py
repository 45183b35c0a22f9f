"""The comparisons of labelling recipes in Haddad (2007, chapter 7)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

import torch
from torch import Tensor

import torchtex
from benchmarks.paper_sets import CLASSES, Item, clustered, clustered_universally, items, kept, learned, named
from benchmarks.suites import Jobs, run_suite
from torchtex import RECIPES, Recipe
from torchtex.metrics import accuracy, score_labels, score_regions

WINDOWS = (9, 15, 21, 25, 31, 45, 65)
GROUPS = {"whole": "accuracy", "homogeneous": "homogeneous_accuracy", "border": "border_accuracy"}
SCORING_WINDOW = 25  # decides which pixels are near a border, so that all rows share their groups
EDGE_CUTS = {"L5": "L4", "L10": "L9", "L14": "L13", "L24": "L23"}  # each, and the recipe that it refines


class TurnedGradients(torchtex.GradientHistograms):
    """Each scale's histogram starts at its strongest direction, which makes it rotation invariant."""

    def describe(self, batch: Tensor) -> Tensor:
        histograms = super().describe(batch).unflatten(1, (-1, self.orientations))
        bins = torch.arange(self.orientations, device=batch.device)[:, None, None]
        strongest = histograms.max(2, keepdim=True).indices
        return histograms.gather(2, (strongest + bins) % self.orientations).flatten(1, 2)


def _brodatz(code: str, **changes) -> Recipe:
    return replace(RECIPES[f"haddad-brodatz-{code}"], **changes)


def _means(rows: list[dict]) -> dict:
    return {key: mean(row[key] for row in rows) for key in rows[0]}


def _supervised(suite: list[Item], recipe: Recipe) -> dict:
    rows = []
    for item in suite:
        labels, truth = learned(item, recipe), item.load()[1]
        scores = score_labels(labels, truth, window=SCORING_WINDOW).scores()
        row = {group: 100 * scores[key] for group, key in GROUPS.items()}
        rows.append(row | {"LCE": score_regions(labels, truth).scores()["lce"]})
    return _means(rows) | {"each": [round(row["whole"], 2) for row in rows]}


def mosaics(data: Path, every: int) -> Jobs:
    torchtex.DESCRIPTORS["turned-gradients"] = TurnedGradients
    recipes = {
        name.removeprefix("haddad-brodatz-"): recipe for name, recipe in named("haddad-brodatz").items()
    }
    recipes |= {
        "L1, chi2": _brodatz("L1", metric="chi2"),
        "L1, emd": _brodatz("L1", metric="emd"),
        "L5, chi2": _brodatz("L5", metric="chi2"),
        "L24, chi2": _brodatz("L24", metric="chi2"),
        "L29, turned": _brodatz("L29", descriptor="turned-gradients"),
    }
    suite = items(data, "mosaics", every)
    return {name: partial(_supervised, suite, recipe) for name, recipe in recipes.items()}


def windows(data: Path, every: int) -> Jobs:
    return {
        f"{kind}, {code}, {window}": partial(
            _supervised, items(data, kind, every), _brodatz(code, window=window)
        )
        for kind, code, window in product(("mosaics", "quarters"), ("L1", "L21", "L4", "L23"), WINDOWS)
    }


def edges(data: Path, every: int) -> Jobs:
    """What the edge cut adds, and what it would add if its gradient showed only the true borders."""

    def measure(kind: str, code: str) -> dict:
        rows, recipe = [], _brodatz(code)
        for item in items(data, kind, every):
            before, truth = learned(item, _brodatz(EDGE_CUTS[code])), item.load()[1]
            ideal = torchtex.half_disc_gradient(truth[None], int(truth.max()) + 1, recipe.window, 4)[0]
            ideal = ideal.clamp(min=0).amax(0).expand(2, -1, -1)
            results = {
                "before": before,
                "after": learned(item, recipe),
                "true gradient": torchtex.edge_cut(before, ideal, recipe.window),
            }
            rows.append({key: 100 * accuracy(labels, truth) for key, labels in results.items()})
        return _means(rows) | {"gains": [round(row["after"] - row["before"], 2) for row in rows]}

    return {
        f"{kind}, {code}": partial(measure, kind, code)
        for kind, code in product(("mosaics", "quarters"), EDGE_CUTS)
    }


def _region_scores(labels: Tensor, truths: Tensor) -> dict:
    scores = score_regions(labels, truths, overlaps=[]).scores()
    return {"LCE": scores["lce"], "covering": scores["covering"], "regions": len(labels.unique())}


@kept
def _agreement(item: Item) -> dict:
    """Each annotator against the others."""
    maps = item.load()[1].segmentations
    return _means([_region_scores(maps[i], maps[torch.arange(len(maps)) != i]) for i in range(len(maps))])


def photographs(data: Path, every: int) -> Jobs:
    suite = items(data, "val", every)

    def measure(recipe: Recipe, classes: int | None, label: Callable = clustered) -> dict:
        rows = [_region_scores(label(item, recipe, classes), item.load()[1].segmentations) for item in suite]
        return _means(rows) | {"each": [round(row["LCE"], 4) for row in rows]}

    thesis = {
        name.removeprefix("haddad-natural-"): recipe for name, recipe in named("haddad-natural").items()
    }
    return {
        "annotators": lambda: _means([_agreement(item) for item in suite]),
        **{code: partial(measure, recipe, CLASSES) for code, recipe in thesis.items()},
        **{
            f"{code}, universal": partial(measure, thesis[code], CLASSES, clustered_universally)
            for code in ("L6", "L15")
        },
        **{name: partial(measure, RECIPES[name], None) for name in ("default", "photographs")},
    }


if __name__ == "__main__":
    suites = {"mosaics": mosaics, "windows": windows, "edges": edges, "photographs": photographs}
    run_suite("comparisons", suites, __doc__)
