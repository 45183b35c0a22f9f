"""The default recipe beside the forest: errors and times on mosaics, steel and membranes."""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import torchtex
from benchmarks.common import record, timed
from benchmarks.scribbles import scribble
from benchmarks.speed.peers.segmenting import Forest
from torchtex.datasets import ImageMaskFolder, Mosaic, MosaicFolder, make_mosaics
from torchtex.metrics import accuracy, mean_iou

Pairs = Sequence[tuple[Tensor, Tensor]]
Rows = Iterator[dict[str, Any]]


def mosaic_rows(work: str, mosaics: Sequence[Mosaic]) -> Rows:
    """Errors are means over the mosaics, and times are totals."""
    found: dict[str, list[tuple[float, float, float]]] = {"torchtex": [], "forest": []}
    for image, truth, samples in mosaics:
        masks = [torch.full(sample.shape[1:], label) for label, sample in enumerate(samples)]
        model, fitting = timed(lambda samples=samples: torchtex.fit_samples(samples))
        labels, predicting = timed(lambda model=model, image=image: model(image[None])[0])
        found["torchtex"].append((100 - 100 * accuracy(labels, truth), fitting, predicting))
        forest, fitting = timed(lambda samples=samples, masks=masks: Forest(samples, masks, 8, 3000))
        labels, predicting = timed(lambda forest=forest, image=image: torch.from_numpy(forest(image)))
        found["forest"].append((100 - 100 * accuracy(labels, truth), fitting, predicting))
    for method, results in found.items():
        errors, fitting, predicting = zip(*results, strict=True)
        times = {"fit s": sum(fitting), "predict s": sum(predicting)}
        each = " ".join(f"{error:.1f}" for error in errors)
        yield {"work": work, "method": method, "error %": statistics.mean(errors), **times, "each": each}


def micrograph_rows(work: str, splits: Sequence[tuple[Pairs, Pairs]]) -> Rows:
    """Scores are pooled over the test pixels of all splits, and times are totals."""
    fits = {"torchtex": torchtex.fit, "forest": lambda images, masks: Forest(images, masks, 16, 6000)}
    for method, fit in fits.items():
        results, truths, fitting, predicting = [], [], 0.0, 0.0
        for training, testing in splits:
            model, seconds = timed(lambda fit=fit, training=training: fit(*zip(*training, strict=True)))
            fitting += seconds
            for image, truth in testing:
                batch = image[None] if method == "torchtex" else image
                labels, seconds = timed(lambda model=model, batch=batch: torch.as_tensor(model(batch)))
                predicting += seconds
                results.append(labels.view_as(truth))
                truths.append(truth)
        pooled = torch.stack(results), torch.stack(truths)
        scores = {"accuracy %": 100 * accuracy(*pooled), "mean IoU %": 100 * mean_iou(*pooled)}
        yield {"work": work, "method": method, **scores, "fit s": fitting, "predict s": predicting}


def pairs(folder: Path) -> Pairs:
    return list(ImageMaskFolder(folder / "images", folder / "labels"))


def folds(items: Pairs, count: int) -> list[tuple[Pairs, Pairs]]:
    """Fold k is every `count`-th item from the k-th. Each entry is the rest, then the fold."""
    return [([item for i, item in enumerate(items) if i % count != k], items[k::count]) for k in range(count)]


def rows(work: str, data: Path) -> Rows:
    if work == "mosaics":
        return mosaic_rows(work, list(MosaicFolder(data / "mosaics")))
    if work == "album":
        options = {"classes": (2, 3, 5, 8), "size": 320, "sample_size": 256, "equalise": True, "seed": 2027}
        return mosaic_rows(work, make_mosaics(data / "brodatz", 20, **options))
    if work == "membranes":
        slices = pairs(data / "membranes")
        return micrograph_rows(work, [(slices[:5], slices[10:])])
    steel = pairs(data / "steel")
    if work == "steel":
        return micrograph_rows(work, folds(steel, 5))
    splits = [([(image, scribble(mask)) for image, mask in five], rest) for rest, five in folds(steel, 4)]
    return micrograph_rows(work, splits)


def main() -> None:
    works = ["mosaics", "album", "steel", "scribbles", "membranes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds mosaics/, brodatz/, steel/ and membranes/")
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    arguments = parser.parse_args()
    noise = torch.rand(2, 1, 64, 64).cumsum(2) / torch.tensor([64, 32]).view(2, 1, 1, 1)
    torchtex.fit(noise, [torch.zeros(64, 64).long(), torch.ones(64, 64).long()])  # loads the kernels
    torchtex.alpha_expansion(torch.rand(1, 3, 64, 64), 0.2, connectivity=8)
    for work in arguments.only:
        record(f"supervised-{work}", list(rows(work, arguments.data)))


if __name__ == "__main__":
    main()
