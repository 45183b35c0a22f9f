"""The images of the papers' comparisons, and what each recipe makes of them.

Where the environment variable `BENCHMARK_CACHE` names a folder, each image's result is kept there. A stopped
run then goes on where it was, and tables share their labels. Empty the folder after changing a method.
"""

import gzip
import hashlib
import os
import pickle
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

import torchtex
from benchmarks.unsupervised_sets import randen
from torchtex import RECIPES, Recipe
from torchtex.datasets import BSDS, MosaicFolder, quarter_mosaics
from torchtex.files.atomic import write_atomically

CLASSES = 5  # that the thesis's recipes are asked to find in a photograph
QUARTER_DRAWS = 3  # of four textures, each of which makes four mosaics


class Item(NamedTuple):
    """One image of a set, by name, so that it can be the key of a kept result."""

    data: Path
    set: str
    index: int

    def load(self) -> tuple:
        """The image and its truth; a mosaic that can be learned from also has its samples."""
        return _open(self.data, self.set)[self.index]


def items(data: Path, name: str, every: int = 1) -> list[Item]:
    return [Item(data, name, index) for index in range(0, len(_open(data, name)), every)]


@cache
def _open(data: Path, name: str):
    if name == "mosaics":
        return MosaicFolder(data / "mosaics")
    if name == "quarters":
        textures = MosaicFolder(data / "mosaics")[5].samples  # sixteen, all different
        return quarter_mosaics(textures, QUARTER_DRAWS)
    return randen(data) if name == "randen" else BSDS(data / "bsds", name)


def named(prefix: str) -> dict[str, Recipe]:
    return {name: recipe for name, recipe in RECIPES.items() if name.startswith(prefix)}


def kept(work: Callable) -> Callable:
    """Keep the results of `work`, whose arguments must be told apart by their `repr`."""

    @wraps(work)
    def recall(*arguments):
        if not (folder := os.environ.get("BENCHMARK_CACHE")):
            return work(*arguments)
        path = Path(folder, work.__name__, hashlib.sha256(repr(arguments).encode()).hexdigest())
        if not path.exists():
            write_atomically(path, gzip.compress(pickle.dumps(work(*arguments)), 1))
        return pickle.loads(gzip.decompress(path.read_bytes()))

    return recall


@kept
def learned(item: Item, recipe: Recipe) -> Tensor:
    """A mosaic's labels, from a model of its samples."""
    image, _, samples = item.load()
    return torchtex.fit_samples(samples, recipe=recipe)(image[None])[0].short()


@kept
def clustered(item: Item, recipe: Recipe, classes: int | None) -> Tensor:
    return torchtex.cluster(item.load()[0][None], classes, recipe=recipe)[0].short()


@kept
def clustered_universally(item: Item, recipe: Recipe, classes: int | None) -> Tensor:
    """With one dictionary of textons, from the training photographs."""
    dictionary = _universal_dictionary(item.data, recipe)
    return torchtex.cluster(item.load()[0][None], classes, recipe=recipe, dictionary=dictionary)[0].short()


@cache
def _universal_dictionary(data: Path, recipe: Recipe) -> torchtex.TextonDictionary:
    return torchtex.fit_dictionary((item.load()[0] for item in items(data, "train")), recipe=recipe)
