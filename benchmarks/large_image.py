"""Time and peak memory for one 4096 x 4096 image of five textures, each model in a process of its own."""

import multiprocessing
import resource
import tempfile
from pathlib import Path
from typing import Any

import torchtex
from benchmarks.common import record, timed
from benchmarks.runs import textures

SIDE = 4096


def measure(name: str, path: Path) -> dict[str, Any]:
    load = torchtex.load
    imported = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model, sources = load(path), textures() / 255
    truth = torchtex.datasets.make_layout("irregular", 5, 512)
    image = sources.gather(0, truth[None]).repeat(1, 1, SIDE // 512, SIDE // 512)
    _, seconds = timed(lambda: model(image))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"work": name, "seconds": seconds, "further GB": (peak - imported) * 1024 / 1e9}


def fit(name: str, path: Path) -> None:
    samples = list(textures()[:, None] / 255)
    if name == "default, from a mask":
        image, truth, _ = torchtex.datasets.make_mosaic(samples)
        model = torchtex.fit([image], [truth])
    else:
        model = torchtex.fit_samples(samples, recipe=name)
    model.save(path)


def measure_fitting() -> dict[str, Any]:
    """Its memory is that above the images and their masks."""
    truth = torchtex.datasets.make_layout("irregular", 5, 500)
    mosaic = (textures()[:, :500, :500] / 255).gather(0, truth[None])
    images, masks = [mosaic.repeat(1, 8, 8) for _ in range(10)], [truth.repeat(8, 8) for _ in range(10)]
    fit = torchtex.fit
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    _, seconds = timed(lambda: fit(images, masks))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "work": "fit, on ten masks of 4000²",
        "seconds": seconds,
        "further GB": (peak - before) * 1024 / 1e9,
    }


def main() -> None:
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for name in "default", "default, from a mask", "haddad-brodatz-L4":
            pool.apply(fit, (name, Path(folder, "model")))
            rows.append(pool.apply(measure, (name, Path(folder, "model"))))
        rows.append(pool.apply(measure_fitting))
    record("large-image", rows)


if __name__ == "__main__":
    main()
