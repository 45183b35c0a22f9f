"""The jobs that write label maps: with a fitted model, or without training."""

import copy
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_integer
from torchtex._preparation import sample_pixels
from torchtex._tiles import Tile, round_up
from torchtex.clustering.run import cluster
from torchtex.files.labels import as_rgb, label_pixels, unlabelled_value
from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout, Style
from torchtex.fitting import fit_samples
from torchtex.loading import load
from torchtex.recipes import Recipe, find_recipe
from torchtex.runs.bars import rows_between_bars
from torchtex.runs.crops import montage, samples_within
from torchtex.runs.job import TILE_SIDE, Arrays, Encoded, Job, Scale, Tensors, own_copy, tiled_past
from torchtex.runs.label_maps import label_values
from torchtex.runs.stamps import PROBABILITIES, RESULT, Stamp
from torchtex.runs.survey import Survey
from torchtex.segmenter import MOST_CLASSES, Segmenter

HALO = 192  # at least: a cut is settled by what lies this near
MOST_CLUSTERED_PIXELS = 1 << 26
MOST_TILE_FLOATS = 3 << 27  # a model that needs more for a tile divides it again
SAMPLED_PIXELS = 4096  # of each window, for the scale
TINT = 0.45
UNFAMILIAR = "unfamiliar"


class Labels(Job):
    """Results number the classes from 1, and 0 is unlabelled. Files get the classes' own values."""

    noun = "label maps"
    name: str  # of what makes them, for the table

    def table(self, classes: np.ndarray, header: Header) -> np.ndarray:
        """The pixel of a file for each number in a tile of `classes`."""
        raise NotImplementedError

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        spacing = header.spacing._replace(z=None) if header.spacing and header.spacing.unit else ()
        return plain._replace(spacing=spacing, model=f"{self.name} {self.key[:8]}")

    def encode(self, results: Arrays, header: Header) -> Encoded:
        classes = results[RESULT].astype(np.intp)
        tally = Counter({str(index): int(count) for index, count in enumerate(np.bincount(classes.ravel()))})
        if UNFAMILIAR in results:
            tally[UNFAMILIAR] = int(np.count_nonzero(results.pop(UNFAMILIAR)))
        return Encoded(results | {RESULT: self.table(classes, header).take(classes, 0)}, tally)

    def tallied(self, stamp: Stamp, tallies: Sequence[Counter[str]], style: Style) -> Stamp:
        areas = [[count for index, count in tally.items() if index != UNFAMILIAR] for tally in tallies]
        unfamiliar = [tally[UNFAMILIAR] for tally in tallies if UNFAMILIAR in tally]
        return stamp._replace(areas=areas, unfamiliar=unfamiliar)

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        from torchtex.plots.colours import class_colours

        values = label_values(result, stamp).astype(np.intp)
        found, classes = np.unique(values, return_inverse=True)
        if (stamp.unlabelled or 0) > 0xFFFF:
            tints = as_rgb(found.tolist())
        else:
            indices = np.searchsorted(stamp.values, found) if stamp.values else found
            tints = (
                as_rgb(stamp.colours).take(indices, 0, mode="clip")
                if stamp.colours
                else class_colours(indices)
            )
        share = TINT * torch.from_numpy(values != stamp.unlabelled)
        return picture.expand(3, -1, -1).lerp(torch.tensor(tints[classes]).movedim(2, 0) / 255, share)


class Segment(Labels):
    """Label maps by a fitted model of images or of volumes, or its file. `smoothing` replaces its own."""

    def __init__(self, model: Segmenter | str | os.PathLike[str], *, smoothing: float | None = None) -> None:
        name = "model" if isinstance(model, Segmenter) else Path(model).name
        model = own_copy(model if isinstance(model, Segmenter) else load(model))
        if smoothing is not None:
            model.smoothing = smoothing
        super().__init__(model, model.smoothing)
        self.model, self.name, self.probabilities = model, name, False
        self.finishes = bool((model.smoothing and model.recipe.label == "expansion") or model.recipe.refine)
        self.adapts |= model.skips_bars
        self.margin = max(round_up(model.scorer.radius, model.scorer.grid), HALO)
        if (pixels := (TILE_SIDE + 2 * self.margin) ** 2) * model.scorer.floats_a_pixel <= MOST_TILE_FLOATS:
            model.scorer.whole_pixels = pixels
        self.values: list[int] = model.values.tolist()
        self.unlabelled = unlabelled_value(self.values, model.colour_masks)  # values that no file holds fail

    def for_inputs(self, survey: Survey) -> Job:
        if self.model.spacing is None:
            return self
        from torchtex.runs.volumes import SegmentVolumes

        job = SegmentVolumes(self.model)
        job.name, job.key = self.name, self.key
        return job

    def with_probabilities(self) -> Job:
        job = copy.copy(self)
        job.probabilities = True
        return job

    def takes(self, bands: int) -> bool:
        return bands == self.model.channels

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        model, stamp = self.model, super().stamp(plain, path, header)
        colours = model.palette if model.palette and self.unlabelled <= 0xFF else ()
        return stamp._replace(
            unlabelled=self.unlabelled, classes=model.class_names, values=self.values, colours=colours
        )

    def depth(self, header: Header) -> int:
        return max(self.model.classes * (self.finishes + self.probabilities), 1)

    def halo(self, header: Header) -> int:
        return self.margin

    def check(self, samples: Iterable[Decoded]) -> None:
        if self.model.scale is not None:
            images = [torch.from_numpy(sample.floats()) for sample in samples]
            pooled = images[0] if len(images) == 1 else _pooled(images)
            self.model.check_scale(pooled[None])

    def study(self, raster: Raster, page: int) -> Any:
        return rows_between_bars(raster, page)

    def masked(self, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        rows = tile.padded[0]
        if self.found is None or (rows.start in self.found and rows.stop - 1 in self.found):
            return pixels
        return np.where(np.isin(range(rows.start, rows.stop), self.found)[:, None], pixels, np.float32("nan"))

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        self.model.skips_bars = self.adapts and self.found is None  # a tile's edge is not the image's
        prepared, known = self.model.prepare(batch)
        image = prepared if self.model.recipe.refine else prepared[:, :0]
        scores = {"costs": self.model.score(prepared), "image": image, "known": known}
        if (unfamiliar := self.model.unfamiliar(prepared)) is not None:
            scores[UNFAMILIAR] = unfamiliar & known
        return scores if self.finishes else self.finish(scores)

    def finish(self, scores: Tensors) -> Tensors:
        costs, known = scores.pop("costs"), scores.pop("known")
        indices = self.model.label(costs, scores.pop("image"))
        if self.probabilities:
            scores[PROBABILITIES] = self.model.weigh(costs, indices, known).where(known[:, None], torch.nan)
        return scores | {RESULT: as_numbers(indices, known, self.model.classes)}

    def table(self, classes: np.ndarray, header: Header) -> np.ndarray:
        return label_pixels(self.values, self.unlabelled)

    def style(self, output: str, header: Header, first: np.ndarray | None = None) -> Style:
        if output == PROBABILITIES:
            return Style(planes=True, no_data=np.nan, band_names=self.model.class_names)
        return Style(
            no_data=self.unlabelled if self.unlabelled <= 0xFFFF else None,
            class_names=dict(zip(self.values, self.model.class_names, strict=True)),
            colours=dict(zip(self.values, self.model.palette or (), strict=False)),
        )


class Cluster(Labels):
    """Label maps without training. The arguments are those of `cluster`."""

    adapts, name = True, "clustering"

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

    def block(self, header: Header) -> None:
        """Each rank and each run would find classes of its own."""

    def study(self, raster: Raster, page: int) -> Segmenter:
        """Tiles clustered apart would number their classes differently, so crops teach one model."""
        crops = torch.from_numpy(montage(raster, page))
        labels = cluster(crops[None], self.classes, recipe=self.recipe, seed=self.seed)[0]
        if (labels < 0).all():
            raise ValueError("it has no data")
        return fit_samples(samples_within(crops, labels), seed=self.seed, progress=False)

    def knowing(self, found: Segmenter) -> Job:
        found.skips_bars = False
        return Segment(found)

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        return {RESULT: cluster(batch, self.classes, recipe=self.recipe, seed=self.seed).int() + 1}

    def encode(self, results: Arrays, header: Header) -> Encoded:
        return super().encode({RESULT: results[RESULT]}, header)

    def table(self, classes: np.ndarray, header: Header) -> np.ndarray:
        whole = len(header.sizes) == 1 and not self.layout(header).side
        values = range(max(int(classes.max()), 1))
        unlabelled = unlabelled_value(values, False)
        if not whole and unlabelled > 0xFFFF:
            raise ValueError(f"a page has {len(values)} classes, more than 16 bits hold")
        return label_pixels(values, unlabelled if whole else 0xFFFF)

    def style(self, output: str, header: Header, first: np.ndarray | None = None) -> Style:
        assert first is not None
        return Style(no_data=None if first.ndim == 3 else np.iinfo(first.dtype).max)

    def tallied(self, stamp: Stamp, tallies: Sequence[Counter[str]], style: Style) -> Stamp:
        values = list(range(max(map(len, tallies)) - 1))
        unlabelled = 0xFFFFFF if style.no_data is None else int(style.no_data)
        stamp = stamp._replace(unlabelled=unlabelled, classes=[*map(str, values)], values=values)
        return super().tallied(stamp, tallies, style)


def as_numbers(indices: Tensor, known: Tensor, classes: int) -> Tensor:
    """From 1, and 0 where nothing is known, in as few bytes as will do."""
    return indices.to(torch.uint8 if classes <= 0xFF else torch.int16).add_(1).mul_(known)


def _pooled(images: Sequence[Tensor]) -> Tensor:
    """Pixels from each of some `(C, H, W)` windows, as one row."""
    return torch.cat([sample_pixels(image, SAMPLED_PIXELS) for image in images], 1)[:, None]
