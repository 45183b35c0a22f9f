"""How far the default can be trusted: unfamiliar and spoilt images, seeds, and relaxation."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from scipy.ndimage import label as connected
from torch import Tensor

import torchtex
from benchmarks import unsupervised_sets
from benchmarks.few_labels import Set, pooled_iou, read_sets
from benchmarks.suites import Jobs, run_suite
from torchtex.metrics import accuracy, matched_accuracy
from torchtex.runs.run import HIGH_UNFAMILIARITY, UNUSUAL_UNFAMILIARITY

MARGIN = 0.1  # above the median unfamiliarity of a set's own test images
SEEDS = range(5)


@cache
def sets_with_masks(data: Path) -> dict[str, Set]:
    return {name: found for name, found in read_sets(data / "few-labels").items() if "masks" in found.labels}


@cache
def fitted(data: Path, name: str, kind: str = "masks", seed: int = 0) -> torchtex.Segmenter:
    found = sets_with_masks(data)[name]
    return torchtex.fit(found.images, found.labels[kind], seed=seed)


def with_channels(image: Tensor, channels: int) -> Tensor:
    return image.mean(0, keepdim=True) if channels == 1 else image.repeat(channels, 1, 1)[:channels]


def unfamiliar(data: Path, every: int) -> Jobs:
    @cache
    def shares() -> dict[str, list[tuple[float, float]]]:
        """For each kind of image: each one's unfamiliarity, and the median of the model's own test images."""
        found: dict[str, list[tuple[float, float]]] = {
            "Own test images": [],
            "Other sets": [],
            "Inverted": [],
        }
        for name, own in sets_with_masks(data).items():
            model = fitted(data, name)
            others = [
                image
                for other, its in sets_with_masks(data).items()
                if other != name
                for image in its.tests[:3]
            ]
            groups = (
                own.tests,
                [with_channels(image, model.channels) for image in others],
                [1 - x for x in own.tests],
            )
            values = [
                torch.cat([model.unfamiliarity(image[None]) for image in group[::every]]) for group in groups
            ]
            for pairs, group in zip(found.values(), values, strict=True):
                pairs += [(value, float(values[0].quantile(0.5))) for value in group.tolist()]
        return found

    def measure(kind: str) -> dict[str, Any]:
        pairs = shares()[kind]
        return {
            "images": len(pairs),
            "% at least 0.1 above the median of own": 100
            * mean(value >= median + MARGIN for value, median in pairs),
            "% that a run names": 100
            * mean(
                value >= min(HIGH_UNFAMILIARITY, median + UNUSUAL_UNFAMILIARITY) for value, median in pairs
            ),
        }

    return {kind: partial(measure, kind) for kind in ("Own test images", "Other sets", "Inverted")}


def with_bar(image: Tensor, colour: float) -> Tensor:
    """A bar with writing over the lowest tenth. It returns the pixels that it spoilt."""
    rows, width = image.shape[1] // 10, image.shape[2]
    image[:, -rows:] = colour
    image[:, -2 * rows // 3 : -rows // 3, : width // 3].bernoulli_(0.3).sub_(colour).abs_()
    return (torch.arange(image.shape[1]) >= image.shape[1] - rows)[:, None].expand(image.shape[1:])


def with_pixels(image: Tensor, count: int, value: float) -> Tensor:
    spoilt = (torch.randperm(image[0].numel()) < count).view(image.shape[1:])
    image[:, spoilt] = value
    return spoilt


SPOILERS: dict[str, Callable[[Tensor], Tensor]] = {
    "Black bar": partial(with_bar, colour=0),
    "White bar": partial(with_bar, colour=1),
    "Five hot pixels": partial(with_pixels, count=5, value=16),
    "5% NaN": lambda image: with_pixels(image, image[0].numel() // 20, torch.nan),
}


def spoilt(data: Path, every: int) -> Jobs:
    def loss(segment: Callable[[Tensor], Tensor], score: Callable, pairs: list, spoil: Callable) -> float:
        """Points of accuracy that are lost on the pixels that were left alone."""
        losses = []
        for image, truth in pairs:
            kept = ~spoil(changed := image.clone()) & (truth >= 0)
            before, after = (score(segment(x[None])[:, kept], truth[None, kept]) for x in (image, changed))
            losses.append(100 * (before - after))
        return mean(losses)

    def measure(spoil: Callable[[Tensor], Tensor]) -> dict[str, Any]:
        torch.manual_seed(0)
        losses = [
            loss(
                fitted(data, name),
                accuracy,
                list(zip(found.tests, found.truths, strict=True))[::every],
                spoil,
            )
            for name, found in sets_with_masks(data).items()
        ]
        mosaics = list(unsupervised_sets.outex(data))[:: 2 * every]
        clustered = loss(partial(torchtex.cluster, classes=5), matched_accuracy, mosaics, spoil)
        return {
            "points lost, mean of the sets": mean(losses),
            "in the worst set": max(losses),
            "by cluster": clustered,
        }

    return {name: partial(measure, spoil) for name, spoil in SPOILERS.items()}


def seeds(data: Path, every: int) -> Jobs:
    def ranges(values: list[list[float]]) -> dict[str, float]:
        spans = [max(group) - min(group) for group in values]
        return {"mean range": mean(spans), "widest range": max(spans)}

    def labels(name: str, kind: str, seed: int) -> list[Tensor]:
        return [fitted(data, name, kind, seed)(image[None])[0] for image in sets_with_masks(data)[name].tests]

    def masks() -> dict[str, float]:
        sets = sets_with_masks(data).items()
        return ranges(
            [[pooled_iou(labels(name, "masks", seed), its.truths) for seed in SEEDS] for name, its in sets]
        )

    def mosaics() -> dict[str, float]:
        chosen = list(torchtex.datasets.MosaicFolder(data / "mosaics"))[2 :: 3 * every]
        fit = torchtex.fit_samples
        return ranges(
            [[100 * accuracy(fit(s, seed=seed)(x[None])[0], y) for seed in SEEDS] for x, y, s in chosen]
        )

    def counts() -> dict[str, float]:
        results = [labels("nasa-super", "scribbles", seed) for seed in SEEDS]
        found = [
            [sum(connected(image.numpy() == value)[1] for image in images) for images in results]
            for value in (1, 2)
        ]
        return ranges([[100 * count / mean(group) for count in group] for group in found])

    return {
        "Mean IoU of each set, from masks": masks,
        "Accuracy on every third mosaic, from 03": mosaics,
        "Counts of each precipitate from strokes, % of their mean": counts,
    }


def relaxation(data: Path, every: int) -> Jobs:
    @cache
    def problems() -> list[tuple[torchtex.Segmenter, Tensor, Tensor]]:
        mosaics = list(torchtex.datasets.MosaicFolder(data / "mosaics"))[::every]
        return [(torchtex.fit_samples(samples), image[None], truth) for image, truth, samples in mosaics]

    def measure(labeller: str) -> dict[str, float]:
        errors, energies = [], []
        for model, batch, truth in problems():
            costs, weight = model.score(batch), model.smoothing / model.scorer.setting.stride
            smooth = torchtex.relax if labeller == "relaxation" else torchtex.alpha_expansion
            both = (each(costs, weight, connectivity=8) for each in (smooth, torchtex.alpha_expansion))
            ours, cut = (
                float(torchtex.potts_energy(costs, labels, weight, connectivity=8)) for labels in both
            )
            model.recipe = torchtex.Recipe(label=labeller)
            errors.append(100 - 100 * accuracy(model(batch)[0], truth))
            energies.append(100 * (ours / cut - 1))
        return {"error %": mean(errors), "energy, % above the cut's": mean(energies)}

    return {labeller: partial(measure, labeller) for labeller in ("relaxation", "expansion")}


if __name__ == "__main__":
    run_suite("trust", {suite.__name__: suite for suite in (unfamiliar, spoilt, seeds, relaxation)}, __doc__)
