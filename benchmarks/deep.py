"""The recipe "deep": its accuracy, and boosted trees on DINOv2 as its peer."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import mean

import numpy as np
import timm
import torch
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor
from torch.nn.functional import interpolate

import torchtex
from benchmarks import unsupervised_sets
from benchmarks.few_labels import Set, labelled, measured, pooled_iou, read_sets
from benchmarks.suites import Jobs, run_suite
from benchmarks.supervised import folds, pairs
from torchtex.datasets import BSDS, MosaicFolder
from torchtex.features.registry import DINOV2
from torchtex.metrics import accuracy, matched_accuracy, score_boundaries

RECIPES = "default", "deep"
THRESHOLDS = 25


class BoostedTrees:
    """Convpaint's combination: scikit-image's features and a token for each 14 pixels, in 60 rounds."""

    def __init__(self, images: Sequence[Tensor], masks: Sequence[Tensor], pixels: int = 10_000) -> None:
        values = torch.cat([image.flatten() for image in images])
        self.mean, self.spread, random = values.mean(), values.std(), np.random.default_rng(0)
        vectors, labels = [], []
        for image, mask in zip(images, masks, strict=True):
            known = mask.numpy().ravel()
            chosen = random.permutation(np.flatnonzero(known >= 0))[:pixels]
            vectors.append(self.describe(image)[chosen])
            labels.append(known[chosen])
        self.trees = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
        self.trees.fit(np.concatenate(vectors), np.concatenate(labels))

    @torch.no_grad()
    def describe(self, image: Tensor) -> np.ndarray:
        basic = multiscale_basic_features(image.numpy(), sigma_min=1, sigma_max=16, channel_axis=0)
        picture = (image if len(image) == 3 else image.mean(0).expand(3, -1, -1)) - self.mean
        size = [14 * max(round(side / 14), 1) for side in image.shape[1:]]
        picture = interpolate(picture[None] / self.spread, size, mode="bilinear")
        (tokens,) = _dinov2().forward_intermediates(picture, 1, norm=True, intermediates_only=True)
        tokens = interpolate(
            tokens.contiguous(memory_format=torch.channels_last), image.shape[1:], mode="bilinear"
        )
        return np.concatenate([basic, tokens[0].movedim(0, 2).numpy()], 2).reshape(image[0].numel(), -1)

    def __call__(self, batch: Tensor) -> Tensor:
        return torch.from_numpy(self.trees.predict(self.describe(batch[0]))).view_as(batch[:, 0])


@cache
def _dinov2() -> torch.nn.Module:
    return timm.create_model(DINOV2, pretrained=True, dynamic_img_size=True).eval()


def _measured(fit: Callable, data: Set, kind: str) -> list[float]:
    """Mean IoU, and the seconds to fit and to label."""
    return measured(partial(fit, data.images, data.labels[kind]), lambda model, x: model(x[None])[0], data)[1]


def few_labels(fit: Callable, data: Path, every: int) -> Jobs:
    def measure(found: Set) -> dict:
        return {
            kind: _measured(fit, found, kind)[0] if kind in found.labels else None
            for kind in ("masks", "scribbles")
        }

    return {
        name: partial(measure, found) for name, found in list(read_sets(data / "few-labels").items())[::every]
    }


def speed(data: Path, every: int) -> Jobs:
    """Four images of 512 x 512 with masks, and one more to label."""
    sets, deep = read_sets(data / "few-labels"), partial(torchtex.fit, recipe="deep")
    noise = torch.rand(1, 3, 64, 64)
    for fit in deep, BoostedTrees:  # loads the kernels and the weights
        fit(noise, (noise[:, 0] > 0.5).long())(noise)

    def measure(found: Set) -> dict:
        found = found._replace(tests=found.tests[:1], truths=found.truths[:1])
        ours, peers = (_measured(fit, found, "masks") for fit in (deep, BoostedTrees))
        return {"fit, s": ours[1], "trees' fit": peers[1], "predict, s": ours[2], "trees' predict": peers[2]}

    return {name: partial(measure, sets[name]) for name in ("axon-sem", "dubai-aerial")[::every]}


def micrographs(data: Path, every: int) -> Jobs:
    slices = pairs(data / "membranes")
    splits = {"Membranes": [(slices[:5], slices[10:])], "Steel": folds(pairs(data / "steel"), 5)[::every]}

    def measure(name: str, recipe: str) -> dict:
        results, truths = [], []
        for training, testing in splits[name]:
            model = torchtex.fit(*zip(*training, strict=True), recipe=recipe)
            results += [model(image[None])[0] for image, _ in testing]
            truths += [truth for _, truth in testing]
        right = accuracy(labelled(results, truths), labelled(truths, truths))
        return {"test images": len(truths), "accuracy": 100 * right, "mean IoU": pooled_iou(results, truths)}

    return {f"{name}, {recipe}": partial(measure, name, recipe) for name in splits for recipe in RECIPES}


def mosaics(data: Path, every: int) -> Jobs:
    suite = list(MosaicFolder(data / "mosaics"))[::every]

    def measure(recipe: str) -> dict:
        scores = [
            accuracy(torchtex.fit_samples(samples, recipe=recipe)(image[None])[0], truth)
            for image, truth, samples in suite
        ]
        return {"mosaics": len(scores), "accuracy": 100 * mean(scores)}

    return {recipe: partial(measure, recipe) for recipe in RECIPES}


def outex(data: Path, every: int) -> Jobs:
    """Every third mosaic, from the first, had a part in choosing the design."""
    suite = list(enumerate(unsupervised_sets.outex(data)))[::every]

    def measure(recipe: str, unseen: bool) -> dict:
        found = [
            (torchtex.cluster(image[None], recipe=recipe)[0], truth)
            for index, (image, truth) in suite
            if bool(index % 3) == unseen
        ]
        return {
            "mosaics": len(found),
            "accuracy": 100 * mean(matched_accuracy(*pair) for pair in found),
            "count right": sum(bool(labels.max() == truth.max()) for labels, truth in found),
        }

    return {
        f"{recipe}, {'unseen' if unseen else 'used in design'}": partial(measure, recipe, unseen)
        for unseen in (True, False)
        for recipe in RECIPES
    }


def boundaries(data: Path, every: int) -> Jobs:
    suite = BSDS(data / "bsds", "val")

    def measure(recipe: str) -> dict:
        counts = [
            score_boundaries(
                torchtex.detect_boundaries(image[None], recipe=recipe)[0],
                truth.boundaries,
                thresholds=THRESHOLDS,
            )
            for image, truth in map(suite.__getitem__, range(0, len(suite), every))
        ]
        scores = sum(counts[1:], counts[0]).scores()
        return {"images": len(counts), **{name.upper(): scores[name] for name in ("ods", "ois", "ap")}}

    return {recipe: partial(measure, recipe) for recipe in RECIPES}


SUITES = {
    "labels": partial(few_labels, partial(torchtex.fit, recipe="deep")),
    "trees": partial(few_labels, BoostedTrees),
    **{suite.__name__: suite for suite in (speed, micrographs, mosaics, outex, boundaries)},
}

if __name__ == "__main__":
    run_suite("deep", SUITES, __doc__)
