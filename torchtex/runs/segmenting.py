"""The jobs that write label maps: with a fitted model, or without training."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_integer
from torchtex.clustering.run import cluster
from torchtex.costs.tiles import GRID
from torchtex.files.labels import as_rgb, label_pixels, packed, unlabelled_value
from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout, Style, write_result
from torchtex.fitting import fit
from torchtex.recipes import Recipe, find_recipe
from torchtex.runs.job import TILE_SIDE, Job, own_copy, tiled_past
from torchtex.runs.stamps import Stamp
from torchtex.segmenter import MOST_CLASSES, Segmenter, load

HALO = 192  # at least: a cut is settled by what lies this near
MOST_CLUSTERED_PIXELS = 1 << 26
CROPS, CROP_SIDE = 6, 192  # a larger image is clustered from so many crops each way
TINT = 0.45


class Labels(Job):
    """Results number the classes from 1, and 0 is unlabelled. Files get the classes' own values."""

    noun = "label maps"
    class_names: Sequence[str] | None = None
    palette: Sequence[int] | None = None
    colours = False

    def values(self, first: np.ndarray, layout: Layout) -> Sequence[int]:
        """Each class's value in a file, given its first tile."""
        raise NotImplementedError

    def write(self, path: Path, tiles: Iterator[np.ndarray], header: Header, stamp: Stamp) -> None:
        layout, first = self.layout(header), next(tiles)
        values = self.values(first, layout)
        unlabelled = unlabelled_value(values, self.colours)
        table = label_pixels(values, unlabelled)
        areas: list[Counter[int]] = [Counter() for _ in layout.sizes]

        def pixels() -> Iterator[np.ndarray]:
            pages = (area for page, area in enumerate(areas) for _ in layout.windows(page))
            for area, tile in zip(pages, chain([first], tiles), strict=True):
                classes = tile.astype(np.intp)
                area.update(dict(enumerate(np.bincount(classes.ravel()).tolist())))
                yield table.take(classes, 0)

        def note() -> str:
            counts = [[area[index] for index in range(len(area))] for area in areas]
            names = self.class_names or [*map(str, range(max(map(len, counts)) - 1))]
            return str(stamp._replace(unlabelled=unlabelled, classes=names, areas=counts))

        no_data = unlabelled if table.ndim == 1 else None
        names, colours = (
            dict(zip(values, each or (), strict=False)) for each in (self.class_names, self.palette)
        )
        style = Style(no_data=no_data, class_names=names, colours=colours)
        write_result(path, pixels(), layout, header, style, note)

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        stored = packed(result.pixels) if result.pixels.shape[2] == 3 else result.pixels[..., 0]
        tints = result.pixels if self.colours else self._tints(stored)
        share = TINT * torch.from_numpy(stored != stamp.unlabelled)
        return picture.expand(3, -1, -1).lerp(torch.tensor(tints).movedim(2, 0) / 255, share)

    def _tints(self, stored: np.ndarray) -> np.ndarray:
        from torchtex.plots.colours import class_colours

        return class_colours(stored)


class Segment(Labels):
    """Label maps by a fitted model, or its file."""

    def __init__(self, model: Segmenter | str | os.PathLike[str]) -> None:
        model = own_copy(model if isinstance(model, Segmenter) else load(model))
        super().__init__(model)
        self.model, self.class_names = model, model.class_names
        self.colours, self.palette = model.colour_masks, model.palette
        self.finishes = bool(model.smoothing or model.recipe.refine)
        unlabelled_value(model.values.tolist(), self.colours)  # values that no file can hold fail now

    def takes(self, bands: int) -> bool:
        return bands == self.model.channels

    def halo(self, header: Header) -> int:
        return max(-(-self.model.scorer.radius // GRID) * GRID + GRID, HALO)

    def values(self, first: np.ndarray, layout: Layout) -> Sequence[int]:
        return self.model.values.tolist()

    def score(self, batch: Tensor) -> list[Tensor]:
        prepared, known = self.model.prepare(batch)
        scores = [
            self.model.score(prepared),
            prepared if self.model.recipe.refine else prepared[:, :0],
            known,
        ]
        return scores if self.finishes else [self.finish(*scores)]

    def finish(self, *scores: Tensor) -> Tensor:
        costs, prepared, known = scores
        return self.model.label(costs, prepared).short().add_(1).mul_(known)

    def _tints(self, stored: np.ndarray) -> np.ndarray:
        classes = np.searchsorted(self.model.values.numpy(), stored).clip(max=self.model.classes - 1)
        return as_rgb(self.palette)[classes] if self.palette else super()._tints(classes)


class Cluster(Labels):
    """Label maps without training. The arguments are those of `cluster`."""

    adapts = True

    def __init__(
        self, classes: int | None = None, *, recipe: str | Recipe = "default", seed: int = 0
    ) -> None:
        if classes is not None:
            check_integer(classes, "classes", 1, MOST_CLASSES)
        check_integer(seed, "seed", 0, 2**63 - 1)
        super().__init__(classes, find_recipe(recipe), seed)
        self.classes, self.recipe, self.seed = classes, find_recipe(recipe), seed

    def layout(self, header: Header) -> Layout:
        return tiled_past(header, MOST_CLUSTERED_PIXELS, TILE_SIDE)

    def halo(self, header: Header) -> int:
        return HALO

    def values(self, first: np.ndarray, layout: Layout) -> Sequence[int]:
        whole = len(layout.sizes) == 1 and not layout.side
        return range(max(int(first.max()), 1) if whole else 0xFFFF)

    def for_tiles(self, raster: Raster, page: int) -> Job:
        """Tiles clustered apart would number their classes differently, so crops teach one model."""
        montage = torch.from_numpy(_montage(raster, page))
        labels = cluster(montage[None], self.classes, recipe=self.recipe, seed=self.seed)[0]
        if (labels < 0).all():
            raise ValueError("none of the crops that its classes are found in has any data")
        return Segment(fit([montage], [labels], seed=self.seed))

    def score(self, batch: Tensor) -> list[Tensor]:
        return [cluster(batch, self.classes, recipe=self.recipe, seed=self.seed).int() + 1]


def _montage(raster: Raster, page: int) -> np.ndarray:
    """Crops from the middles of an even grid, side by side."""
    rows, columns = map(_crops, raster.header.sizes[page])
    return np.block([[raster.read(page, (down, across)).floats() for across in columns] for down in rows])


def _crops(side: int) -> list[slice]:
    if side <= CROPS * CROP_SIDE:
        return [slice(0, side)]
    starts = [(2 * i + 1) * side // (2 * CROPS) - CROP_SIDE // 2 for i in range(CROPS)]
    return [slice(start, start + CROP_SIDE) for start in starts]
