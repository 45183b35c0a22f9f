"""The fitted model of volumes."""

import math
from collections.abc import Collection, Iterator, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from torchtex._arrays import Array, image_tensor
from torchtex._checks import check_same_device
from torchtex._preparation import known_pixels, with_channels
from torchtex._tiles import Tile, even_side, round_up, tiles
from torchtex.costs.context.scorer import ContextScorer
from torchtex.cues.cues import whole_cells
from torchtex.cues.depth import widened, within
from torchtex.features.missing import fill_missing
from torchtex.features.tiling import in_tiles, tile_sides
from torchtex.files.spacing import Spacing
from torchtex.labelling.relaxation import CELL, relax
from torchtex.recipes import Recipe
from torchtex.segmenter import Prediction, Segmenter
from torchtex.volumes.brightness import Brightness, Curves, corrected, sample_voxels
from torchtex.volumes.scorer import DepthScorer, batches

RELAXED_SLICES, RELAXED_PIXELS = 2, 32  # how far away a cost still sways a label
PLANE_FLOATS = 1 << 27  # that scoring one slice of a block may take
BLOCK_COSTS, RELAXED_COSTS = 1 << 26, 1 << 24  # that are held at once, and that are relaxed at once
BLOCK_SLICES = 8, 64  # fewer would be mostly halo, and more would slow the means along the depth
MOST_STRETCH = 1.5  # between a side of the model's voxels and of a volume's
AXES = "B, C, D, H, W"


class VolumeSegmenter(Segmenter):
    """Maps volumes `(B, C, D, H, W)` to labels `(B, D, H, W)`. All its results have that axis of depth.

    `fit` and `load` make one. `spacing` is the `(z, y, x)` of its voxels, in `unit` if that is not empty.
    """

    scorer: ContextScorer  # of single slices
    spacing: tuple[float, float, float]

    def __init__(
        self,
        recipe: Recipe,
        channels: int,
        classes: int,
        spacing: Sequence[float],
        unit: str = "",
        **named: Any,
    ) -> None:
        if recipe.score != "context" or recipe.label == "expansion" or recipe.refine:
            raise ValueError(
                "a volume model needs a recipe with the score 'context', no expansion and no refinement; "
                f"fit a 2-D model to the slices (--stack) to use {recipe}"
            )
        super().__init__(recipe, channels, classes, **named)
        self.spacing, self.unit = checked_spacing(spacing), unit
        self.gap = self.spacing[0] / math.sqrt(self.spacing[1] * self.spacing[2])  # between slices, in pixels
        self.brightness = Brightness(channels)
        self.depth_scorer = DepthScorer(self.scorer, self.gap)

    @property
    def halo(self) -> tuple[int, int, int]:
        """The slices, rows and columns around a block that its labels depend on."""
        across = round_up(self.scorer.radius, self.scorer.grid)
        return self.depth_scorer.radius + RELAXED_SLICES, across, across

    def forward(self, batch: Array) -> Tensor:
        return self._labels_of(self._results(batch, ["indices"])["indices"])

    def costs(self, batch: Array) -> Tensor:
        return self._results(batch, ["costs"])["costs"]

    def probabilities(self, batch: Array) -> Tensor:
        return self._results(batch, ["probabilities"])["probabilities"]

    def unfamiliarity(self, batch: Array) -> Tensor:
        unfamiliar, known = self._results(batch, ["unfamiliar", "known"]).values()
        return unfamiliar.sum((1, 2, 3)) / known.sum((1, 2, 3))

    def predict(self, batch: Array) -> Prediction:
        indices, *others = self._results(batch, ["indices", "probabilities", "unfamiliar"]).values()
        return Prediction(self._labels_of(indices), *others)

    def check_spacing(self, spacing: Spacing | Sequence[float]) -> None:
        """Refuse voxels far from the model's: a file's `Spacing`, or `(z, y, x)` in the model's own unit."""
        z, y, x = self.spacing
        own = Spacing(y, x, self.unit, z)
        if isinstance(spacing, Spacing):
            stretch = own.stretch(spacing)
        else:
            sides = checked_spacing(spacing)
            stretch = max(max(a / b, b / a) for a, b in zip(sides, self.spacing, strict=True))
            spacing = Spacing(*sides[1:], self.unit, sides[0])
        if stretch > MOST_STRETCH:
            raise ValueError(
                f"the volume's spacing is {spacing}, but the model learnt from voxels of {own}, which differ "
                f"{stretch:.3g} times; resample it, correct its spacing, or fit a model to ones like it"
            )

    def block(
        self,
        volume: Tensor,
        names: Collection[str],
        slices: slice = slice(None),
        curves: Curves | None = None,
    ) -> dict[str, Tensor]:
        """The named results for some `slices` of a float `(C, D, H, W)`, in bounded memory besides their own.

        "indices" (int16, into `values`, and -1 where missing), "known" and "unfamiliar" are `(d, H, W)`;
        "costs" and "probabilities" are `(classes, d, H, W)`. A block of a larger volume needs its `halo`,
        a corner on multiples of `scorer.grid`, and as `curves` the `brightness` of the whole's voxels.
        """
        volume = with_channels(volume.transpose(0, 1), self.channels).transpose(0, 1)
        curves = self.brightness(sample_voxels(volume)) if curves is None else curves
        slices = slice(*slices.indices(volume.shape[1])[:2])
        results: dict[str, Tensor] = {}
        with torch.autocast(volume.device.type, enabled=False):
            for core, padded, inner in self._blocks(volume.shape[1:], slices):
                for part, pieces in self._pieces(corrected(volume[:, *padded], curves), inner[0], names):
                    place: Any = ..., within(part, slice(slices.start - padded[0].start, None)), *core[1:]
                    for name in names:
                        piece = pieces[name].movedim(0, -3)
                        if name not in results:
                            shape = *piece.shape[:-3], slices.stop - slices.start, *volume.shape[2:]
                            results[name] = piece.new_empty(shape)
                        results[name][place] = piece[..., *inner[1:]]  # type: ignore[index]
        return results

    def bands_of(self, slices: Tensor) -> Tensor:
        """For `(D, C, H, W)` with nothing missing. They are padded to whole cells."""
        parts = batches(slice(0, len(slices)), slices)
        return torch.cat(
            [whole_cells(self.scorer.bands(self.scorer.vectors(slices[part]))) for part in parts]
        )

    def header(self) -> dict[str, Any]:
        return {**super().header(), "spacing": self.spacing, "unit": self.unit}

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, spacing={self.spacing}"

    def _blocks(self, shape: Sequence[int], slices: slice) -> Iterator[Tile]:
        deep, across, _ = self.halo
        pixels = PLANE_FLOATS // self.scorer.floats_a_pixel
        _, rows, columns = tile_sides((1, *shape[1:]), pixels, across, self.scorer.grid)
        plane = min(rows + 2 * across, shape[1]) * min(columns + 2 * across, shape[2])
        count = min(max(BLOCK_COSTS // (self.classes * plane), BLOCK_SLICES[0]), BLOCK_SLICES[1])
        length = slices.stop - slices.start
        sides = even_side(length, count), rows, columns
        for core, padded, inner in tiles((length, *shape[1:]), sides, (0, across, across)):
            own = slice(slices.start + core[0].start, slices.start + core[0].stop)
            around = widened(own, deep, shape[0])
            yield Tile((own, *core[1:]), (around, *padded[1:]), (within(own, around), *inner[1:]))

    def _pieces(
        self, block: Tensor, wanted: slice, names: Collection[str]
    ) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        """The results for the `wanted` slices, a few at a time and with the slices first."""
        slices = block.transpose(0, 1)
        prepared, (depth, _, height, width) = fill_missing(slices, self.fill), slices.shape
        scored = widened(wanted, RELAXED_SLICES, depth)
        if scoring := not {"indices", "costs", "probabilities"}.isdisjoint(names):
            costs = self.depth_scorer(self.scorer, self.bands_of(prepared), scored)[..., :height, :width]
            indices = self._relaxed(costs)
        for part in batches(wanted, slices):
            known, own = known_pixels(slices[part]), within(part, scored)
            pieces = {"known": known}
            if scoring:
                pieces |= {"costs": costs[own], "indices": indices[own].where(known, -1)}
            if "probabilities" in names:
                pieces["probabilities"] = self.weigh(costs[own], indices[own].long(), known)
            if "unfamiliar" in names:
                unfamiliar = self.unfamiliar(prepared[part])
                pieces["unfamiliar"] = known & (False if unfamiliar is None else unfamiliar)
            yield part, pieces

    def _relaxed(self, costs: Tensor) -> Tensor:
        def label(tile: Tensor) -> Tensor:
            return relax(tile[0].unflatten(0, costs.shape[:2]), self.smoothing, gap=self.gap)[None].short()

        maps = costs.flatten(0, 1)[None]
        return in_tiles(label, maps, RELAXED_COSTS // maps.shape[1], RELAXED_PIXELS, CELL)[0]

    def _results(self, batch: Array, names: Sequence[str]) -> dict[str, Tensor]:
        batch = self._checked(batch)
        if not len(batch):
            blank = self.block(batch.new_zeros(self.channels, 1, 1, 1), names)
            return {name: one.new_empty(0, *one.shape[:-3], *batch.shape[2:]) for name, one in blank.items()}
        results = [self.block(volume, names) for volume in batch]
        if len(results) == 1:
            return {name: results[0][name][None] for name in names}
        return {name: torch.stack([result[name] for result in results]) for name in names}

    def _labels_of(self, indices: Tensor) -> Tensor:
        return torch.cat([self.values, self.values.new_tensor([-1])])[indices.int()]

    def _checked(self, batch: Array) -> Tensor:
        if getattr(batch, "ndim", 5) < 5:
            raise ValueError(
                f"this is a volume model, which takes ({AXES}), but it got shape {tuple(batch.shape)}. A 2-D "
                "image needs a 2-D model; one (C, D, H, W) volume needs a batch axis, as in volume[None]"
            )
        batch = image_tensor(batch, "batch", AXES).detach()
        check_same_device(batch=batch, model=self.fill)
        return batch


def checked_spacing(spacing: Spacing | Sequence[float]) -> tuple[float, float, float]:
    given: Any = spacing.sides if isinstance(spacing, Spacing) else spacing
    sides = given.tolist() if hasattr(given, "tolist") else given
    if not (
        isinstance(sides, Sequence)
        and len(sides) == 3
        and all(isinstance(side, Real) and 0 < float(side) < math.inf for side in sides)
    ):
        raise ValueError(f"spacing must be (z, y, x), three lengths above 0, got {spacing!r}")
    return float(sides[0]), float(sides[1]), float(sides[2])
