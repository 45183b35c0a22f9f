"""The default `cluster` beside scikit-image's features with k-means, and the time of every recipe."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import mean

import torch
from scipy.ndimage import gaussian_filter
from skimage.feature import multiscale_basic_features
from sklearn.cluster import KMeans
from torch import Tensor

import torchtex
from benchmarks import unsupervised_sets as sets
from benchmarks.common import race, timed
from benchmarks.suites import Jobs, run_suite
from torchtex.datasets import MosaicFolder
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


def kmeans_peer(image: Tensor, classes: int) -> Tensor:
    features = multiscale_basic_features(image.numpy(), sigma_min=1, sigma_max=8, channel_axis=0)
    rows = gaussian_filter(features, (8, 8, 0)).reshape(image[0].numel(), -1)
    labels = KMeans(classes, random_state=0).fit_predict((rows - rows.mean(0)) / rows.std(0))
    return torch.from_numpy(labels).view(image.shape[1:]).long()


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


def speed(data: Path, every: int) -> Jobs:
    grey, colour = (
        sets.outex(data)[1][0],
        torchtex.read_image(sorted((data / "bsds/images/val").glob("*.jpg"))[0]),
    )

    def measure(image: Tensor) -> dict:
        return race({name: partial(method, image, 5) for name, method in METHODS.items()}, seconds=1)

    images = {
        "256², grey": grey[:, 128:384, 128:384],
        "512², grey": grey,
        "1024², grey": grey.repeat(1, 2, 2),
        "481 x 321, colour": colour,
    }
    return {name: partial(measure, image) for name, image in images.items()}


def recipes(data: Path, every: int) -> Jobs:
    """Fitting and labelling 512²: 16 classes if supervised, or else a chosen count in colour."""
    mosaic, _, samples = MosaicFolder(data / "mosaics")[5]
    colour = sets.unequal_colour(data, count=3)[2][0]

    def work(name: str, side: int) -> Tensor:
        if "brodatz" not in name:
            return torchtex.cluster(colour[None, :, :side, :side], recipe=name)
        model = torchtex.fit_samples(
            [sample[:, :side, :side] for sample in samples[: side // 32]], recipe=name
        )
        return model(mosaic[None, :, :side, :side])

    for name in "haddad-brodatz-L24", "haddad-brodatz-L5", "haddad-natural-L15", "chang-glcm-fcm":
        work(name, 64)  # loads the kernels
    names = [name for name in torchtex.RECIPES if name.startswith(("haddad", "chang"))]
    return {
        name: lambda name=name: {"seconds": timed(partial(work, name, 512))[1]} for name in names[::every]
    }


if __name__ == "__main__":
    run_suite("unsupervised", {"accuracy": accuracy, "speed": speed, "recipes": recipes}, __doc__)
