"""α-expansion against PyMaxflow's `fastmin`, run to convergence, on recipes' costs for mosaics."""

import argparse
import statistics
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from maxflow import fastmin

import torchtex
from benchmarks.common import RESULTS, record, timed
from torchtex.datasets.mosaics import MosaicFolder


def costs_and_weight(mosaic, recipe):
    model = torchtex.fit_samples(mosaic.samples, recipe=recipe)
    return model.costs(mosaic.image[None]), float(model.smoothing)


def time_fastmin(costs, weight):
    unary = costs[0].movedim(0, 2).double().contiguous().numpy()
    labels, seconds = timed(partial(fastmin.aexpansion_grid, unary, weight * (1 - np.eye(costs.shape[1]))))
    return torch.from_numpy(labels).long()[None], seconds


def time_ours(costs, weight, repeats=3, **options):
    runs = [timed(partial(torchtex.alpha_expansion, costs, weight, **options)) for _ in range(repeats)]
    return runs[0][0], statistics.median(seconds for _, seconds in runs)


# Each method with its connectivity. The first of a connectivity is the yardstick for the others.
METHODS = {
    "fastmin": (4, time_fastmin),
    "default": (4, time_ours),
    "exact, 8-connected": (8, partial(time_ours, repeats=1, connectivity=8, exact=True)),
    "default, 8-connected": (8, partial(time_ours, connectivity=8)),
}


def compare(mosaics, recipe, methods):
    seconds, energy, pixels = Counter(), Counter(), 0
    for mosaic in mosaics:
        costs, weight = costs_and_weight(mosaic, recipe)
        costs = costs - costs.amin(1, keepdim=True)  # a constant in the energy would flatter the ratios
        pixels += costs[0, 0].numel()
        for name, (connectivity, method) in methods.items():
            labels, elapsed = method(costs, weight)
            seconds[name] += elapsed
            energy[name] += torchtex.potts_energy(costs, labels, weight, connectivity=connectivity).item()
    yardsticks = {}
    for name, (connectivity, _) in methods.items():
        yardstick = yardsticks.setdefault(connectivity, name)
        row = {
            "costs": recipe,
            "method": name,
            "seconds": seconds[name],
            "ns a pixel": seconds[name] / pixels * 1e9,
            "speed-up": "",
            "extra energy %": "",
        }
        if name != yardstick:
            row["speed-up"] = seconds[yardstick] / seconds[name]
            row["extra energy %"] = 100 * (energy[name] / energy[yardstick] - 1)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaics", type=Path, help="a folder of NN/image.png, NN/truth.png and NN/train/")
    parser.add_argument("--recipes", nargs="+", default=["haddad-brodatz-L4", "default"])
    parser.add_argument("--every", type=int, default=1, help="use every n-th mosaic")
    parser.add_argument("--exact", action="store_true", help="judge 8-connected cuts by exact ones (slow)")
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    folder = MosaicFolder(arguments.mosaics)
    mosaics = [folder[i] for i in range(0, len(folder), arguments.every)]
    torchtex.alpha_expansion(torch.rand(1, 3, 64, 64), 0.5)  # loads the kernels
    methods = {name: m for name, m in METHODS.items() if arguments.exact or "exact" not in name}
    rows = [row for recipe in arguments.recipes for row in compare(mosaics, recipe, methods)]
    record("expansion", rows, arguments.output)


if __name__ == "__main__":
    main()
