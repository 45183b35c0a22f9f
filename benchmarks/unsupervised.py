"""The default `cluster` beside scikit-image's features with k-means."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import mean

import torchtex
from benchmarks import unsupervised_sets as sets
from benchmarks.speed.peers.segmenting import kmeans_peer
from benchmarks.suites import Jobs, run_suite
from torchtex.metrics import matched_accuracy

# Each set, and which of its images had a part in choosing the design.
SETS: dict[str, tuple[Callable[[Path], sets.Pairs], slice]] = {
    "Outex": (sets.outex, slice(0, None, 3)),
    "Randen": (sets.randen, slice(0, None, 2)),
    "Brodatz mosaics": (sets.mosaics, slice(1, None, 2)),
    "Unequal, grey": (sets.unequal_grey, slice(0)),
    "Unequal, colour": (sets.unequal_colour, slice(0)),
    "Single textures": (sets.single_textures, slice(0, None, 3)),
}


METHODS = {
    "count given": lambda image, classes: torchtex.cluster(image[None], classes)[0],
    "count chosen": lambda image, classes: torchtex.cluster(image[None])[0],
    "k-means peer": kmeans_peer,
}


def accuracy(data: Path, every: int) -> Jobs:
    load = cache(lambda name: SETS[name][0](data))

    def measure(name: str, method: str) -> dict:
        pairs, scores, counts = load(name), {}, []
        for index, (image, truth) in list(enumerate(pairs))[::every]:
            labels = METHODS[method](image, int(truth.max()) + 1)
            scores[index] = 100 * matched_accuracy(labels, truth)
            counts.append(bool(labels.max() == truth.max()))
        seen = range(len(pairs))[SETS[name][1]]
        unseen = [score for index, score in scores.items() if index not in seen]
        return {
            "images": len(scores),
            "accuracy": mean(scores.values()),
            "unseen images": len(unseen),
            "unseen accuracy": mean(unseen) if unseen else None,
            "worst": min(scores.values()),
            "count right": sum(counts),
        }

    wanted = {"Single textures": ["count chosen"], "Unequal, colour": ["count given", "count chosen"]}
    return {
        f"{name}: {how}": partial(measure, name, how) for name in SETS for how in wanted.get(name, METHODS)
    }


if __name__ == "__main__":
    run_suite("unsupervised", {"accuracy": accuracy}, __doc__)
