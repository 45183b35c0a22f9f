"""The fitted model."""

import math
import os
from collections.abc import Callable
from dataclasses import asdict
from numbers import Real
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from torchtex._arrays import Array, image_tensor
from torchtex._checks import check_integer, check_same_device
from torchtex._graphs import graphed
from torchtex._modes import holds_values
from torchtex._preparation import known_pixels, with_channels, without_bars
from torchtex.costs.calibration import margins
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.familiarity import CELL, Familiarity
from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.mixture import MixtureScorer
from torchtex.costs.scale import Scale
from torchtex.costs.scorer import Scorer, enlarged
from torchtex.features.missing import fill_missing
from torchtex.files.models import write_model
from torchtex.labelling.cells import label_cells
from torchtex.recipes import Recipe
from torchtex.refining import refine

MOST_CLASSES, MOST_CHANNELS = 256, 4096
SCORERS: dict[str, type[Scorer]] = {
    "context": ContextScorer,
    "histogram": HistogramScorer,
    "mixture": MixtureScorer,
}


class Prediction(NamedTuple):
    labels: Tensor  # (B, H, W)
    probabilities: Tensor  # (B, classes, H, W)
    unfamiliar: Tensor | None  # (B, H, W): the pixels that are unlike training, where the model can tell


class Segmenter(nn.Module):
    """Maps images `(B, C, H, W)` to labels `(B, H, W)` in the training masks' own values.

    `fit`, `fit_samples` and `load` make one. A pixel that is NaN, infinite or in a data bar is -1.
    `validation` holds the held-out "accuracy" and each class's "iou", and `scale` the range of the training
    images. Either may be None.
    """

    spacing: tuple[float, float, float] | None = None  # only a model of volumes has one
    values: Tensor  # each class's label
    fill: Tensor  # what stands in for a missing pixel far from any known one

    def __init__(
        self,
        recipe: Recipe,
        channels: int,
        classes: int,
        colour_masks: bool = False,
        names: list[str] | None = None,
        palette: list[int] | None = None,
    ) -> None:
        """For label files: whether the values are 0xRRGGBB, each class's name, and its palette colour."""
        super().__init__()
        check_integer(channels, "the number of channels", 1, MOST_CHANNELS)
        check_integer(classes, "the number of classes", 1, MOST_CLASSES)
        if not recipe.trainable:
            raise ValueError(
                "recipe is for cluster alone: a model needs the score 'context', 'histogram' or 'mixture', "
                f"and neither position nor the refinement 'components'; got {recipe}"
            )
        self.recipe, self.channels, self.classes, self.colour_masks = recipe, channels, classes, colour_masks
        self.names, self.palette = names, palette
        self.scorer = SCORERS[recipe.score](recipe, channels, classes)
        self.familiarity = Familiarity(channels)
        self.validation: dict[str, Any] | None = None
        self.scale: Scale | None = None
        self.skips_bars = False  # whether a data bar counts as missing: it does unless a class looks like one
        self.register_buffer("values", torch.arange(classes))
        self.register_buffer("fill", torch.zeros(channels, 1, 1))

    @property
    def smoothing(self) -> float:
        """The Potts weight that goes with `costs`. At 0, each pixel takes its cheapest class."""
        return self.scorer.setting.smoothing

    @smoothing.setter
    def smoothing(self, weight: float) -> None:
        self.scorer.setting = self.scorer.setting._replace(smoothing=checked_smoothing(weight))

    @property
    def class_names(self) -> list[str]:
        """The `names`, or else the values as text."""
        values = self.values.tolist()
        return self.names or [f"0x{value:06X}" if self.colour_masks else str(value) for value in values]

    def forward(self, batch: Array) -> Tensor:
        batch = self._checked(batch)
        on_the_host = (self.smoothing and self.recipe.label == "expansion") or self.recipe.refine
        labels = self._labels(batch) if on_the_host else _replayed_labels(self, batch)
        self.check_scale(batch)  # last, so that a GPU has its work while the host waits
        return labels

    def costs(self, batch: Array) -> Tensor:
        """`(B, classes, H, W)`: the cost of each of `values`, before smoothing. Lower is likelier."""
        prepared = self.prepare(batch := self._checked(batch))[0]
        costs = _cropped(enlarged(self.score(prepared), self.scorer.setting.stride), prepared)
        self.check_scale(batch)
        return costs

    def probabilities(self, batch: Array) -> Tensor:
        """`(B, classes, H, W)`, in the order of `values`. They sum to 1, and the label is the likeliest."""
        prepared, known = self.prepare(batch := self._checked(batch))
        costs = self.score(prepared)
        probabilities = self.weigh(costs, self.label(costs, prepared), known)
        self.check_scale(batch)
        return probabilities

    def unfamiliarity(self, batch: Array) -> Tensor:
        """`(B,)`: the share of each image that is unlike anything in training, or NaN if unknown."""
        prepared, known = self.prepare(batch)
        if (unfamiliar := self.unfamiliar(prepared)) is None:
            return prepared.new_full(prepared.shape[:1], torch.nan)
        return (unfamiliar & known).sum((1, 2)) / known.sum((1, 2))

    def predict(self, batch: Array) -> Prediction:
        """Labels, probabilities and unfamiliar pixels, in one pass. It does not check the images' scale."""
        prepared, known = self.prepare(batch)
        costs, unfamiliar = self.score(prepared), self.unfamiliar(prepared)
        indices = self.label(costs, prepared)
        labels, probabilities = self.values[indices].where(known, -1), self.weigh(costs, indices, known)
        return Prediction(labels, probabilities, None if unfamiliar is None else unfamiliar & known)

    def check_scale(self, batch: Tensor) -> None:
        """Refuse images on plainly another scale than the training images. Traced and captured calls pass."""
        if self.scale is not None and holds_values(batch) and len(batch):
            self.scale.check(batch)

    def prepare(self, batch: Array) -> tuple[Tensor, Tensor]:
        """The checked images with their missing pixels filled, and which pixels were there."""
        batch = self._checked(batch)
        known = known_pixels(batch)
        if self.skips_bars:
            batch, bars = without_bars(batch)
            known = known & ~bars[..., None]
        return fill_missing(batch, self.fill), known

    def score(self, prepared: Tensor) -> Tensor:
        """The costs of each cell of the scorer's stride."""
        with torch.autocast(prepared.device.type, enabled=False):
            return self.scorer.in_tiles(prepared)

    def label(self, costs: Tensor, prepared: Tensor) -> Tensor:
        """Each pixel's index into `values`. Only a recipe's refinements read the images' channels."""
        scorer = self.scorer
        with torch.autocast(prepared.device.type, enabled=False):
            labels = label_cells(
                costs, scorer.setting.stride, self.smoothing, scorer.connectivity, self.recipe.label
            )
            labels = _cropped(labels, prepared)
            if self.recipe.refine:
                for index, image in enumerate(prepared):
                    labels[index] = refine(labels[index], image[None], scorer)
        return labels

    def weigh(self, costs: Tensor, indices: Tensor, known: Tensor) -> Tensor:
        """Probabilities, from what `score` and `label` gave. At a missing pixel, all are equal."""
        setting = self.scorer.setting
        behind = margins(_cropped(enlarged(costs, setting.stride), indices), indices, setting.smoothing)
        return behind.mul_(known[:, None] / setting.temperature).softmax(1)

    def unfamiliar(self, prepared: Tensor) -> Tensor | None:
        """`(B, H, W)`: the pixels that are unlike anything in training. None if the model cannot tell."""
        if math.isnan(self.familiarity.threshold):
            return None
        with torch.autocast(prepared.device.type, enabled=False):
            return _cropped(enlarged(self.familiarity(prepared), CELL), prepared)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `load` opens. If that fails, any old file stays whole."""
        write_model(path, self.header(), self.state_dict())

    def header(self) -> dict[str, Any]:
        """What its file holds besides tensors."""
        keys = "channels", "classes", "colour_masks", "names", "palette", "validation", "scale", "skips_bars"
        return {"recipe": asdict(self.recipe), **{key: getattr(self, key) for key in keys}}

    def _checked(self, batch: Array) -> Tensor:
        batch = with_channels(image_tensor(batch, "batch", "B, C, H, W").detach(), self.channels)
        check_same_device(batch=batch, model=self.fill)
        return batch

    def _labels(self, batch: Tensor) -> Tensor:
        prepared, known = self.prepare(batch)
        return self.values[self.label(self.score(prepared), prepared)].where(known, -1)

    def extra_repr(self) -> str:
        return f"{self.recipe}, {self.scorer.setting}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow moves between devices but not casts: in half precision, the mixtures would be ruined."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        return super()._apply(move, recurse)


def checked_smoothing(weight: float) -> float:
    if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= weight < math.inf:
        raise ValueError(f"smoothing must be a number of at least 0, got {weight!r}")
    return float(weight)


_replayed_labels = graphed(Segmenter._labels)


def _cropped(maps: Tensor, like: Tensor) -> Tensor:
    return maps[..., : like.shape[-2], : like.shape[-1]]
