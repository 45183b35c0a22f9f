"""The comparison of detectors and labelling recipes by the F of their borders (Haddad, 2007, chapter 7)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import torchtex
from benchmarks.paper_sets import CLASSES, Item, clustered, items, kept, learned
from benchmarks.suites import Jobs, run_suite
from torchtex import Recipe
from torchtex.metrics import BoundaryCounts, label_boundaries, score_boundaries

WINDOWS = (15, 25, 45)  # a labelling recipe has no threshold, so its curve comes from these


def _truth(item: Item) -> Tensor:
    truth = item.load()[1]
    return label_boundaries(truth) if isinstance(truth, Tensor) else truth.boundaries


@kept
def _annotators(item: Item) -> BoundaryCounts:
    """Each against the others."""
    maps = _truth(item)
    return sum(score_boundaries(maps[i], maps[torch.arange(len(maps)) != i]) for i in range(len(maps)))


@kept
def _detector(item: Item, name: str) -> BoundaryCounts:
    return score_boundaries(torchtex.detect_boundaries(item.load()[0][None], recipe=name)[0], _truth(item))


@kept
def _labeller(item: Item, recipe: Recipe) -> BoundaryCounts:
    windows = WINDOWS if recipe.score == "histogram" else [recipe.window]
    variants = [replace(recipe, window=window) for window in windows]
    maps = [learned(item, v) if item.set == "mosaics" else clustered(item, v, CLASSES) for v in variants]
    return score_boundaries(torch.stack([label_boundaries(labels) for labels in maps]), _truth(item))


def _row(suite: list[Item], score: Callable[..., BoundaryCounts], *arguments) -> dict:
    counts = sum(score(item, *arguments) for item in suite)
    scores, curves, detected = counts.scores(), counts.curves(), counts.pixels[3] > 0
    return {
        "precision": scores["ods_precision"],
        "recall": scores["ods_recall"],
        "F": scores["ods"],
        "curve": [curves[axis][detected].round(3).tolist() for axis in ("recall", "precision")],
    }


def _jobs(suite: list[Item], family: str, labellers: tuple[int, ...]) -> Jobs:
    prefix = f"haddad-{family}-"
    detectors = [name for name in torchtex.BOUNDARY_RECIPES if name.startswith(prefix)]
    return {
        **{name.removeprefix(prefix): partial(_row, suite, _detector, name) for name in detectors},
        **{f"L{n}": partial(_row, suite, _labeller, torchtex.RECIPES[f"{prefix}L{n}"]) for n in labellers},
        "default": partial(_row, suite, _detector, "default"),
    }


def mosaics(data: Path, every: int) -> Jobs:
    return _jobs(items(data, "mosaics", every), "brodatz", (1, 4, 5, 21, 23, 24))


def natural(data: Path, every: int) -> Jobs:
    suite = items(data, "val", every)
    return {
        "annotators": partial(_row, suite, _annotators),
        **_jobs(suite, "natural", (3, 6, 7, 10, 12, 15, 16)),
    }


if __name__ == "__main__":
    run_suite("boundary-comparisons", {"mosaics": mosaics, "natural": natural}, __doc__)
