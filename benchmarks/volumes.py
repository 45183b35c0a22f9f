"""Volumes with three labelled slices each: a volume model beside a 2-D one and a forest.

The memory that a huge volume takes is measured by `python -m benchmarks.runs volume`.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from scipy.ndimage import label
from torch import Tensor

import torchtex
from benchmarks.common import record, take_turns
from benchmarks.few_labels import UNLABELLED, Set, pooled_iou
from benchmarks.speed.peers.segmenting import Forest

SEEDS = 3
COUNTED = {"vnc-3d": 3}  # the class whose connected objects are counted: mitochondria
THICK = 4  # voxels this many times as deep as wide suit a forest on slices better than one in 3-D
WIDEST_SIGMA, FOREST_VOXELS = 8, 30_000
TIMED_SET, TIMED_BOX = "brain-mri-3d", (slice(None), slice(26, 90), slice(8, 136), slice(8, 136))

Labeller = Callable[[Tensor], Tensor]  # (C, D, H, W) to (D, H, W)


def read_set(path: Path) -> tuple[Set, tuple[float, ...]]:
    """With the voxels' spacing. Where a set has no test volumes, its training volume is the test."""

    def volumes(folder: str) -> list[Tensor]:
        return [torchtex.read_volume(file) for file in sorted((path / folder).glob("*"))]

    def masks(folder: str) -> list[Tensor]:
        read = (torchtex.read_volume_mask(file) for file in sorted((path / folder).glob("*")))
        return [mask.masked_fill(mask == UNLABELLED, -1) for mask in read]

    training, spacing = volumes("train/images"), torchtex.read_spacing(min(path.glob("train/images/*")))
    labels = {"masks": masks("train/masks")}
    return Set(training, labels, volumes("test/images") or training, masks("test/masks")), spacing.sides


def standardised(volume: Tensor) -> Tensor:
    return (volume - volume.mean()) / volume.std()


def labelled_slices(data: Set) -> tuple[list[Tensor], list[Tensor]]:
    pairs = [
        (image, mask)
        for volume, masks in zip(data.images, data.labels["masks"], strict=True)
        for image, mask in zip(standardised(volume).unbind(1), masks, strict=True)
        if mask.max() >= 0
    ]
    return [image for image, _ in pairs], [mask for _, mask in pairs]


def volume_model(data: Set, spacing: tuple[float, ...], seed: int = 0) -> Labeller:
    model = torchtex.fit(data.images, data.labels["masks"], spacing=spacing, seed=seed)
    return lambda volume: model(volume[None])[0]


def flat_model(data: Set, spacing: tuple[float, ...], seed: int = 0) -> Labeller:
    model = torchtex.fit(*labelled_slices(data), seed=seed)
    return lambda volume: model(standardised(volume).transpose(0, 1))


def forest(data: Set, spacing: tuple[float, ...], seed: int = 0) -> Labeller:
    if spacing[0] > THICK * spacing[2]:
        flat = Forest(*labelled_slices(data), WIDEST_SIGMA, FOREST_VOXELS // 3)
        return lambda volume: torch.stack(
            [torch.from_numpy(flat(one)) for one in standardised(volume).unbind(1)]
        )
    solid = Forest([*map(standardised, data.images)], data.labels["masks"], WIDEST_SIGMA, FOREST_VOXELS)
    return lambda volume: torch.from_numpy(solid(standardised(volume)))


METHODS = {
    "A volume model": (volume_model, SEEDS),
    "A 2-D model": (flat_model, SEEDS),
    "A forest": (forest, 1),
}


def accuracy_rows(folder: Path) -> Iterator[dict[str, Any]]:
    sets = {path.name: read_set(path) for path in sorted(folder.iterdir())}
    for method, (fit, seeds) in METHODS.items():
        row: dict[str, Any] = {"name": method}
        for name, (data, spacing) in sets.items():
            runs = [[*map(fit(data, spacing, seed), data.tests)] for seed in range(seeds)]
            row[f"{name}, mean IoU"] = mean(pooled_iou(results, data.truths) for results in runs)
            if name in COUNTED:
                counts = [sum(label(labels == COUNTED[name])[1] for labels in results) for results in runs]
                row[f"{name}, mitochondria"] = round(mean(counts))
        yield row


def speed_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """Both learn from, and label, a box of 64 x 128 x 128 voxels."""
    data, spacing = read_set(folder / TIMED_SET)
    masks = {"masks": [data.labels["masks"][0][TIMED_BOX[1:]]]}
    data, box = data._replace(images=[data.images[0][TIMED_BOX]], labels=masks), data.tests[0][TIMED_BOX]
    ours, theirs = volume_model(data, spacing), forest(data, spacing)
    ours(box)  # loads the kernels
    times = take_turns({"A volume model": lambda: ours(box), "A 3-D forest": lambda: theirs(box)}, 6)
    for name, seconds in times.items():
        yield {
            "name": name,
            "million voxels a second": box[0].numel() / median(seconds) / 1e6,
            "times as fast": median(times["A 3-D forest"]) / median(seconds),
        }


def main() -> None:
    works = {"accuracy": accuracy_rows, "speed": speed_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds volumes/")
    parser.add_argument("work", choices=works)
    arguments = parser.parse_args()
    record(f"volumes-{arguments.work}", list(works[arguments.work](arguments.data / "volumes")))


if __name__ == "__main__":
    main()
