"""Seeded test mosaics from any textures. No pixel is both in a mosaic and in its training samples."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_images, check_integer, check_same_device
from torchtex.datasets.folders import Folder
from torchtex.datasets.layouts import LAYOUTS, Random, make_layout
from torchtex.datasets.mosaics import Mosaic
from torchtex.files.folders import find_files
from torchtex.files.images import read_image

Textures = Folder | Sequence[Tensor]
Named = list[tuple[str, Tensor]]


def make_mosaic(
    textures: Textures,
    *,
    layout: str | Tensor = "irregular",
    size: int | tuple[int, int] | None = None,
    sample_size: int | None = None,
    equalise: bool = False,
    seed: int = 0,
) -> Mosaic:
    """A mosaic in which class i is `textures[i]`: `(C, H, W)` tensors, or a folder's images by name.

    `layout` is a name in `LAYOUTS`, or an `(H, W)` map of the classes. `size` defaults to half the shortest
    side of any texture. A sample is the largest rectangle that the mosaic left unused, cut to `sample_size`
    a side. `equalise` flattens the histogram of each region and sample, so that brightness tells nothing.
    """
    named = _load(textures)
    return _compose(named, layout, _size(named, size), sample_size, equalise, _random(seed))


def make_mosaics(
    textures: Textures,
    count: int,
    *,
    classes: int | Sequence[int] = (2, 3, 4, 5),
    layouts: str | Sequence[str | Tensor] = tuple(LAYOUTS),
    size: int | tuple[int, int] | None = None,
    sample_size: int | None = None,
    equalise: bool = False,
    seed: int = 0,
) -> list[Mosaic]:
    """`count` mosaics of textures drawn at random, cycling through `classes` and through `layouts`.

    The other options are those of `make_mosaic`. A longer suite starts with the shorter one.
    """
    check_integer(count, "count")
    named, random = _load(textures), _random(seed)
    counts = classes if isinstance(classes, Sequence) else [classes]
    shapes = [layouts] if isinstance(layouts, (str, Tensor)) else layouts
    if not counts or not shapes:
        raise ValueError(f"classes and layouts must not be empty, got {classes} and {layouts}")
    size = _size(named, size)
    suite = []
    for index in range(count):
        chosen = _draw(named, counts[index % len(counts)], random)
        suite.append(_compose(chosen, shapes[index % len(shapes)], size, sample_size, equalise, random))
    return suite


def quarter_mosaics(
    textures: Textures, draws: int = 1, *, equalise: bool = False, seed: int = 0
) -> list[Mosaic]:
    """Cross-validated mosaics (Haddad 2007, 5.1): four folds for each of `draws` sets of four textures.

    Fold k tiles quarter k of each texture. The other three quarters, side by side, are its sample.
    Textures are first cut to the size that they share.
    """
    check_integer(draws, "draws")
    named, random = _load(textures), _random(seed)
    suite = []
    for _ in range(draws):
        chosen = [texture for _, texture in _draw(named, 4, random)]
        h, w = (min(texture.shape[axis] for texture in chosen) // 2 for axis in (1, 2))
        truth = make_layout("grid", 4, (2 * h, 2 * w))
        quarters = [[t[:, y : y + h, x : x + w] for y in (0, h) for x in (0, w)] for t in chosen]
        for fold in range(4):
            # The two quarters of the other half stay joined, so a sample has one seam.
            rest = (2, 3, fold ^ 1) if fold < 2 else (0, 1, fold ^ 1)
            samples = [torch.cat([parts[k] for k in rest], 2) for parts in quarters]
            suite.append(_assemble(truth, [parts[fold].flatten(1) for parts in quarters], samples, equalise))
    return suite


def _load(textures: Textures) -> Named:
    if isinstance(textures, (str, os.PathLike)):
        named = [(str(path), read_image(path)) for path in find_files(Path(textures))]
    else:
        named = [(f"textures[{index}]", texture) for index, texture in enumerate(textures)]
    if len(named) < 2:
        raise ValueError(f"textures must hold at least 2 images, got {len(named)}")
    for name, texture in named:
        check_images(texture, name, axes="C, H, W")
        if len(texture) != len(named[0][1]):
            raise ValueError(f"{name} has {len(texture)} channels but {named[0][0]} has {len(named[0][1])}")
    check_same_device(**dict(named))
    return named


def _random(seed: int) -> Random:
    check_integer(seed, "seed", 0)
    return np.random.default_rng(seed)


def _size(named: Named, size: int | tuple[int, int] | None) -> int | tuple[int, int]:
    return min(min(texture.shape[1:]) for _, texture in named) // 2 if size is None else size


def _draw(named: Named, classes: int, random: Random) -> Named:
    check_integer(classes, "classes", 2)
    if classes > len(named):
        raise ValueError(f"a mosaic of {classes} classes needs as many textures, got {len(named)}")
    return [named[index] for index in random.choice(len(named), classes, replace=False)]


def _compose(
    named: Named,
    layout: str | Tensor,
    size: int | tuple[int, int],
    sample_size: int | None,
    equalise: bool,
    random: Random,
) -> Mosaic:
    if sample_size is not None:
        check_integer(sample_size, "sample_size")
    if not isinstance(layout, Tensor):
        layout = make_layout(layout, len(named), size, seed=int(random.integers(2**63)))
    elif layout.ndim != 2 or layout.unique().tolist() != list(range(len(named))):
        raise ValueError(
            f"layout must be an (H, W) map of classes 0 to {len(named) - 1}, "
            f"got shape {tuple(layout.shape)} with {len(layout.unique())} values up to {layout.max()}"
        )
    truth = layout.to("cpu", torch.int64, copy=True)
    regions, samples = [], []
    for label, (name, texture) in enumerate(named):
        y, x = (axis - axis.min() for axis in torch.where(truth == label))
        box, sample = _split(name, texture, int(y.max()) + 1, int(x.max()) + 1, random)
        regions.append(box[:, y, x])
        samples.append(sample[:, :sample_size, :sample_size].clone())
    return _assemble(truth, regions, samples, equalise)


def _split(name: str, texture: Tensor, height: int, width: int, random: Random) -> tuple[Tensor, Tensor]:
    """A box of this size against one side of the texture, and the strip that is left opposite."""
    spare_rows, spare_columns = texture.shape[1] - height, texture.shape[2] - width
    share_of_rows, share_of_columns = spare_rows / texture.shape[1], spare_columns / texture.shape[2]
    if min(spare_rows, spare_columns) < 0 or max(share_of_rows, share_of_columns) < 1 / 8:
        raise ValueError(
            f"{name} is {texture.shape[1]} x {texture.shape[2]}, too small for a region of "
            f"{height} x {width} and a sample beside it; choose a smaller size"
        )
    if share_of_columns > share_of_rows:
        box, strip = _split(name, texture.mT, width, height, random)
        return box.mT, strip.mT
    left = int(random.integers(spare_columns + 1))
    if random.integers(2):
        return texture[:, :height, left : left + width], texture[:, height:]
    return texture[:, spare_rows:, left : left + width], texture[:, :spare_rows]


def _assemble(truth: Tensor, regions: list[Tensor], samples: list[Tensor], equalise: bool) -> Mosaic:
    """`regions[i]` holds the `(C, N)` pixels of class i in reading order."""
    if equalise:
        regions, samples = [_equalised(r) for r in regions], [_equalised(s) for s in samples]
    truth = truth.to(regions[0].device, copy=True)
    image = regions[0].new_empty(len(regions[0]), *truth.shape)
    for label, region in enumerate(regions):
        image[:, truth == label] = region.to(image.dtype)
    return Mosaic(image, truth, [sample.contiguous() for sample in samples])


def _equalised(pixels: Tensor) -> Tensor:
    """Each channel's values become their mid-ranks, in 256 levels. Equal values stay equal."""
    values = pixels.flatten(1).contiguous()
    ordered = values.sort().values
    twice_rank = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return ((twice_rank * 128 // values.shape[1]) / 255).to(pixels.dtype).reshape(pixels.shape)
