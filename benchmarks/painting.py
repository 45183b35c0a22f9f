"""Painting: the time from a stroke to labels, ten rounds beside `fit`, and the worth of suggestions."""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import skimage.data
import torch
from scipy.ndimage import label
from torch import Tensor

import torchtex
from benchmarks.common import record, timed
from benchmarks.few_labels import Set, pooled_iou, read_sets
from benchmarks.scribbles import scribble, stroke

SIDE, TIMED_STROKES, FOREST_STROKES = 1024, 9, 2
ROUNDS = 10
CHECKPOINTS = 4, 8, 12, 16, 24  # strokes, after a first one for each class
TEST_PIXELS = 800_000  # of each set, at each checkpoint

Row = dict[str, Any]


def scene() -> tuple[Tensor, np.ndarray, list[np.ndarray]]:
    """A grey mosaic of three textures, scribbles on half a per cent of it, and each further stroke's mask."""
    names = "brick", "grass", "gravel"
    photographs = [torch.from_numpy(getattr(skimage.data, name)())[None] / 255 for name in names]
    image, truth, _ = torchtex.datasets.make_mosaic([one.repeat(1, 3, 3) for one in photographs], size=SIDE)
    masks, random = [scribble(truth, 0.005).numpy()], np.random.default_rng(0)
    for _ in range(TIMED_STROKES):
        drawn = stroke(truth.numpy(), random.integers(SIDE, size=2), random)
        masks.append(np.where(drawn, truth, masks[-1]))
    return image, masks[0], masks[1:]


def speed() -> Iterator[Row]:
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    image, first, masks = scene()

    def ours(mask: np.ndarray) -> Tensor:
        trainer.update([mask])
        return trainer.labels(0)

    def forest(mask: np.ndarray) -> np.ndarray:
        trees = RandomForestClassifier(50, max_depth=12, n_jobs=-1, random_state=0)
        return trees.fit(features[mask >= 0], mask[mask >= 0]).predict(features.reshape(SIDE**2, -1))

    def row(name: str, seconds: list[float]) -> Row:
        return {"name": name, "seconds": median(seconds)}

    torchtex.Trainer([image[:, ::8, ::8]]).update([np.arange(SIDE // 8) // 64 * np.ones((SIDE // 8, 1), int)])
    trainer, opening = timed(lambda: torchtex.Trainer([image]))
    yield row("Describing the image, and the first labels", [opening + timed(lambda: ours(first))[1]])
    yield row("A stroke", [timed(lambda mask=mask: ours(mask))[1] for mask in masks])
    yield row("An erasure", [timed(lambda mask=mask: ours(mask))[1] for mask in masks[-2:-5:-1]])
    features = multiscale_basic_features(image[0].numpy(), sigma_min=1, sigma_max=16)
    times = [timed(lambda mask=mask: forest(mask))[1] for mask in masks[:FOREST_STROKES]]
    yield row("A stroke, by the forest with its features kept", times)
    if os.environ.get("DISPLAY"):
        waits, freezes = zip(*in_a_window(image, first, masks), strict=True)
        yield row("A stroke in napari, until all is drawn", list(waits))
        yield row("The window's longest freeze meanwhile", [max(freezes)])


def in_a_window(image: Tensor, first: np.ndarray, masks: list[np.ndarray]) -> Iterator[tuple[float, float]]:
    """For each stroke, the seconds until the labels are fresh, and the longest that the window was busy."""
    import napari
    from qtpy.QtWidgets import QApplication

    from torchtex.painting.panel import Panel

    viewer = napari.Viewer()
    viewer.add_image(image[0].numpy())
    viewer.window.add_dock_widget(panel := Panel(viewer))

    def settle() -> tuple[float, float]:
        moments, busy = [time.perf_counter()], True
        while busy:
            busy = panel.studio.busy
            QApplication.processEvents()
            busy |= panel.studio.busy
            time.sleep(0.005)
            moments.append(time.perf_counter())
        return moments[-1] - moments[0], float(np.diff(moments).max())

    settle()
    strokes = viewer.layers["strokes"]
    for mask in first, *masks:
        places = np.nonzero(mask + 1 != strokes.data)
        strokes.data_setitem(places, (mask[places] + 1).astype(np.uint8))
        times = settle()
        yield from [times] * (mask is not first)
    panel.studio.project.pictures.clear()  # or closing would ask to save
    viewer.close()


def score(model: torchtex.Segmenter, data: Set, pixels: float = np.inf) -> float:
    count = max(int((np.cumsum([truth.numel() for truth in data.truths]) <= pixels).sum()), 1)
    return pooled_iou([model(image[None])[0] for image in data.tests[:count]], data.truths[:count])


def rounds(sets: dict[str, Set]) -> Iterator[Row]:
    """Each set's scribbles arrive in ten rounds, in a random order."""
    for name, data in sets.items():
        masks, random, turns = data.labels["scribbles"], np.random.default_rng(0), []
        for mask in masks:
            strokes, count = label(mask.numpy() >= 0, np.ones((3, 3)))
            turns.append(torch.from_numpy((random.permutation(count + 1) % ROUNDS)[strokes]))
        trainer = torchtex.Trainer(data.images)
        for turn in range(ROUNDS):
            painted = [mask.where(own <= turn, -1) for mask, own in zip(masks, turns, strict=True)]
            if any((mask >= 0).any() for mask in painted):
                trainer.update(painted)
        whole = torchtex.fit(data.images, masks)
        yield {"name": name, "Ten rounds": score(trainer.model, data), "fit": score(whole, data)}


def learning_curve(trainer: torchtex.Trainer, data: Set, suggested: bool, seed: int) -> Iterator[float]:
    """The score at each checkpoint. Both ways of choosing places start from the same strokes."""
    truths, random = [mask.numpy() for mask in data.labels["masks"]], np.random.default_rng(seed)
    masks = [np.full(truth.shape, -1, np.int16) for truth in truths]

    def paint(index: int, place: Any) -> None:
        truth = truths[index]
        if truth[tuple(place)] < 0:  # a person would paint the nearest thing that has a class
            known = np.argwhere(truth >= 0)
            place = known[np.square(known - place).sum(1).argmin()]
        masks[index][stroke(truth, np.array(place), random)] = truth[tuple(place)]

    def anywhere(value: int | None = None) -> tuple[int, Any]:
        places = [np.flatnonzero(truth >= 0 if value is None else truth == value) for truth in truths]
        counts = np.array(list(map(len, places)))
        index = random.choice(len(counts), p=counts / counts.sum())
        return index, np.unravel_index(random.choice(places[index]), truths[index].shape)

    for value in sorted({int(value) for truth in truths for value in np.unique(truth)} - {-1}):
        paint(*anywhere(value))
    for count in range(1, CHECKPOINTS[-1] + 1):
        if suggested:
            trainer.update(masks)
        paint(*(trainer.suggest() if suggested else anywhere()))
        if count in CHECKPOINTS:
            yield score(trainer.update(masks), data, TEST_PIXELS)


def suggestions(sets: dict[str, Set], seeds: int) -> Iterator[Row]:
    curves: dict[bool, dict[str, np.ndarray]] = {True: {}, False: {}}
    for name, data in sets.items():
        if "masks" in data.labels:
            trainer = torchtex.Trainer(data.images)
            for suggested, own in curves.items():
                own[name] = np.mean([[*learning_curve(trainer, data, suggested, s)] for s in range(seeds)], 0)
                print(name, "suggested" if suggested else "random", own[name].round(1), flush=True)
    for suggested, own in curves.items():
        means = {
            f"{count} strokes": mean(curve[n] for curve in own.values())
            for n, count in enumerate(CHECKPOINTS)
        }
        every = {name: curve.round(2).tolist() for name, curve in own.items()}
        yield {"name": "At suggested places" if suggested else "At random places", **means, "every": every}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["speed", "rounds", "suggestions"])
    parser.add_argument("folder", type=Path, nargs="?", help="of sets, as benchmarks.few_labels takes them")
    parser.add_argument("--seeds", type=int, default=1, help="of the simulated strokes")
    arguments = parser.parse_args()
    if arguments.work == "speed":
        rows = list(speed())
    elif arguments.folder is None:
        parser.error(f"{arguments.work} needs a folder")
    elif arguments.work == "rounds":
        rows = list(rounds(read_sets(arguments.folder)))
        rows.append({"name": "Mean", **{key: mean(row[key] for row in rows) for key in list(rows[0])[1:]}})
    else:
        rows = list(suggestions(read_sets(arguments.folder), arguments.seeds))
    record(f"painting-{arguments.work}", rows)


if __name__ == "__main__":
    main()
