"""Many kinds of image, with four labelled ones each: a recipe beside the forest."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torchtex
from benchmarks.common import record, timed
from benchmarks.speed.peers.segmenting import Forest
from torchtex.metrics import mean_iou

UNLABELLED = 255
BINS = 15  # of confidence, for the calibration error


class Set(NamedTuple):
    images: list[Tensor]
    labels: dict[str, list[Tensor]]  # the "masks" and the "scribbles", where the set has them
    tests: list[Tensor]
    truths: list[Tensor]


def read_sets(folder: Path) -> dict[str, Set]:
    """Where a set has no test images, its training image is the test."""

    def images(path: Path) -> list[Tensor]:
        return [torchtex.read_image(file) for file in sorted(path.glob("*"))]

    def masks(path: Path) -> list[Tensor]:
        read = (torchtex.read_mask(file) for file in sorted(path.glob("*")))
        return [mask.masked_fill(mask == UNLABELLED, -1) for mask in read]

    sets = {}
    for path in sorted(folder.iterdir()):
        training = images(path / "train/images")
        labels = {kind: found for kind in ("masks", "scribbles") if (found := masks(path / "train" / kind))}
        sets[path.name] = Set(
            training, labels, images(path / "test/images") or training, masks(path / "test/masks")
        )
    return sets


def labelled(maps: list[Tensor], truths: list[Tensor]) -> Tensor:
    """`(1, N)`: the values at every pixel that has a truth."""
    return torch.cat([values[truth >= 0] for values, truth in zip(maps, truths, strict=True)])[None]


def pooled_iou(results: list[Tensor], truths: list[Tensor]) -> float:
    return 100 * mean_iou(labelled(results, truths), labelled(truths, truths))


def calibration_error(model: torchtex.Segmenter, data: Set) -> float:
    confidences, indices = zip(
        *(model.probabilities(image[None])[0].max(0) for image in data.tests), strict=True
    )
    confidence = labelled(list(confidences), data.truths)[0].double()
    right = labelled([model.values[found] for found in indices], data.truths) == labelled(
        data.truths, data.truths
    )
    bins = (BINS * confidence).long().clamp(max=BINS - 1)
    return float(bins.bincount(confidence - right[0].double()).abs().sum() / len(bins))


def measured(
    fit: Callable[[], Any], label: Callable[[Any, Tensor], Tensor], data: Set
) -> tuple[Any, list[float]]:
    """The model, and its mean IoU with the seconds to fit it and to label the test images."""
    model, fitting = timed(fit)
    results, predicting = timed(lambda: [label(model, image) for image in data.tests])
    return model, [pooled_iou(results, data.truths), fitting, predicting]


def rows(sets: dict[str, Set], kind: str, recipe: str) -> Iterator[dict[str, Any]]:
    for name, data in sets.items():
        if masks := data.labels.get(kind):
            model, ours = measured(
                lambda data=data, masks=masks: torchtex.fit(data.images, masks, recipe=recipe),
                lambda model, image: model(image[None])[0],
                data,
            )
            _, forest = measured(
                lambda data=data, masks=masks: Forest(data.images, masks, 16, 10_000),
                lambda forest, image: torch.from_numpy(forest(image)),
                data,
            )
            yield {
                "name": name,
                "mean IoU": ours[0],
                "forest's": forest[0],
                "calibration error": calibration_error(model, data),
                "fit, times as fast": forest[1] / ours[1],
                "predict, times as fast": forest[2] / ours[2],
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds few-labels/")
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    sets = read_sets(arguments.data / "few-labels")
    noise = torch.rand(1, 3, 64, 64)
    torchtex.fit(noise, (noise[:, 0] > 0.5).long(), recipe=arguments.recipe)(noise)  # loads the kernels
    for kind in "masks", "scribbles":
        found = list(rows(sets, kind, arguments.recipe))
        means = {column: mean(row[column] for row in found) for column in list(found[0])[1:]}
        record(f"few-labels-{arguments.recipe}-{kind}", [*found, {"name": "Mean", **means}])


if __name__ == "__main__":
    main()
