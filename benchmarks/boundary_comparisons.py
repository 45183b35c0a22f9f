"""The thesis's comparison of detectors and labelling recipes by the F of their borders (Haddad, 2007, 7).

python -m benchmarks.boundary_comparisons mosaics|natural FOLDER [RECIPE ...] [--every N]

A labelling recipe has no threshold, so its curve comes from several windows. Counts are kept in `--cache`,
so a run that is stopped goes on where it was; empty that folder after changing a recipe.
"""

import argparse
import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import torchtex
from benchmarks.common import record
from torchtex.datasets import BSDS, MosaicFolder
from torchtex.files.atomic import write_atomically
from torchtex.metrics import BoundaryCounts, label_boundaries, score_boundaries
from torchtex.plots.scores import plot_precision_recall

PLOTS = Path(__file__).parents[1] / "docs" / "images"
WINDOWS = (15, 25, 41)
CLASSES = 5  # asked of each photograph
LABELLERS = {
    "mosaics": [f"haddad-brodatz-L{number}" for number in (1, 4, 5, 21, 24)],
    "natural": [f"haddad-natural-L{number}" for number in (3, 6, 7, 10, 12, 15, 16)],
}


def total(counts: Iterable[BoundaryCounts]) -> BoundaryCounts:
    first, *rest = counts
    return sum(rest, first)


def agreement(truth: Tensor) -> BoundaryCounts:
    """Each annotator against the others."""
    return total(score_boundaries(one, torch.cat([truth[:n], truth[n + 1 :]])) for n, one in enumerate(truth))


def over_windows(name: str, image: Tensor, samples: Any) -> Tensor:
    """The `(windows, H, W)` borders of a labelling recipe, which is unsupervised if there are no samples."""
    maps = []
    for window in WINDOWS:
        recipe = replace(torchtex.RECIPES[name], window=window)
        if samples is None:
            labels = torchtex.cluster(image[None], CLASSES, recipe=recipe)
        else:
            labels = torchtex.fit_samples(samples, recipe=recipe)(image[None])
        maps.append(label_boundaries(labels[0]))
    return torch.stack(maps)


def cached(path: Path | None, work: Callable[..., BoundaryCounts], *arguments: Any) -> BoundaryCounts:
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    counts = work(*arguments)
    if path:
        write_atomically(path, pickle.dumps(counts))
    return counts


def score(name: str, image: Tensor, truth: Tensor, samples: Any) -> BoundaryCounts:
    if name == "annotators":
        return agreement(truth)
    if name in torchtex.BOUNDARY_RECIPES:
        return score_boundaries(torchtex.detect_boundaries(image[None], recipe=name)[0], truth)
    return score_boundaries(over_windows(name, image, samples), truth)


def plot(methods: dict[str, BoundaryCounts], path: Path) -> None:
    """So many curves need the legend beside them, and dashes for the labelling recipes."""
    figure = plot_precision_recall(methods)
    figure.set_size_inches(8, 5.2)
    legend = figure.axes[0].get_legend()
    legend.set_bbox_to_anchor((1.14, 0))
    curves = [line for line in figure.axes[0].lines if line.get_gid()]
    for name, *lines in zip(methods, curves, legend.get_lines(), strict=True):
        for line in lines:
            line.set_linestyle("--" if name.startswith("L") else "-")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=LABELLERS)
    parser.add_argument("folder", type=Path, help="a suite of mosaics, or BSDS")
    parser.add_argument("recipes", nargs="*", help="labelling recipes")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="label every N-th image")
    parser.add_argument("--cache", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    if arguments.kind == "mosaics":
        items = [(m.image, label_boundaries(m.truth), m.samples) for m in MosaicFolder(arguments.folder)]
    else:
        items = [(image, truth.boundaries, None) for image, truth in BSDS(arguments.folder, "val")]
    family = "brodatz" if arguments.kind == "mosaics" else "natural"
    detectors = ["annotators"] * (family == "natural") + ["default"]
    detectors += [name for name in torchtex.BOUNDARY_RECIPES if family in name]
    methods, rows, shared = {}, [], range(0, len(items), arguments.every)
    for name in detectors + (arguments.recipes or LABELLERS[arguments.kind]):
        folder = arguments.cache and arguments.cache / arguments.kind / name
        numbers = range(len(items)) if name in detectors else shared
        counts = {n: cached(folder and folder / str(n), score, name, *items[n]) for n in numbers}
        short = name.removeprefix(f"haddad-{family}-")
        methods[short] = total(counts[n] for n in shared)
        scores = methods[short].scores()
        rows.append(
            {
                "method": short,
                "images": len(shared),
                "precision": scores["ods_precision"],
                "recall": scores["ods_recall"],
                "F": scores["ods"],
                "F on all": total(counts.values()).scores()["ods"] if len(counts) == len(items) else None,
            }
        )
    record(f"boundary-comparisons-{arguments.kind}", rows)
    plot(methods, PLOTS / f"boundaries-{arguments.kind}.png")


if __name__ == "__main__":
    main()
