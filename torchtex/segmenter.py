"""The fitted model."""

import os
from collections.abc import Callable
from dataclasses import asdict
from typing import Self

import torch
from torch import Tensor, nn

from torchtex._checks import check_images, check_integer, check_same_device
from torchtex._precision import single_precision
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.mixture import MixtureScorer
from torchtex.costs.scorer import Scorer
from torchtex.costs.tiles import score_in_tiles
from torchtex.features.descriptor import holds_values
from torchtex.files.models import read_model, write_model
from torchtex.labelling.cells import label_cells
from torchtex.recipes import Recipe
from torchtex.refining import refine

MOST_CLASSES, MOST_CHANNELS = 256, 4096
SCORERS: dict[str, type[Scorer]] = {
    "context": ContextScorer,
    "histogram": HistogramScorer,
    "mixture": MixtureScorer,
}


class Segmenter(nn.Module):
    """Maps images `(B, C, H, W)` to labels `(B, H, W)` in the training masks' own values.

    `fit`, `fit_samples` and `load` make one. A pixel that is NaN or infinite comes out as -1.
    """

    values: Tensor  # each class's label
    fill: Tensor  # what stands in for a missing pixel

    def __init__(self, recipe: Recipe, channels: int, classes: int, colour_masks: bool = False) -> None:
        super().__init__()
        check_integer(channels, "the number of channels", 1, MOST_CHANNELS)
        check_integer(classes, "the number of classes", 1, MOST_CLASSES)
        if not recipe.trainable:
            raise ValueError(
                "recipe is for cluster alone: a model needs the score 'context', 'histogram' or 'mixture', "
                f"and neither position nor the refinement 'components'; got {recipe}"
            )
        self.recipe, self.channels, self.classes, self.colour_masks = recipe, channels, classes, colour_masks
        self.scorer = SCORERS[recipe.score](recipe, channels, classes)
        self.register_buffer("values", torch.arange(classes))
        self.register_buffer("fill", torch.zeros(channels, 1, 1))

    @property
    def smoothing(self) -> float:
        """The Potts weight that goes with `costs`. At 0 there is no cut."""
        return self.scorer.setting.smoothing

    def forward(self, batch: Tensor) -> Tensor:
        batch, known = self._prepare(batch)
        costs = self._score(batch)
        labels = label_cells(costs, self.scorer.setting.stride, self.smoothing, self.scorer.connectivity)
        labels = labels[:, : batch.shape[2], : batch.shape[3]]
        if self.recipe.refine:
            with torch.autocast(batch.device.type, enabled=False):
                for index, image in enumerate(batch):
                    labels[index] = refine(labels[index], image[None], self.scorer)
        return self.values.take(labels).where(known, -1)

    def costs(self, batch: Tensor) -> Tensor:
        """Each pixel's cost `(B, classes, H, W)` for each of `values`, before the cut. Lower is likelier."""
        costs, stride = self._score(self._prepare(batch)[0]), self.scorer.setting.stride
        if stride > 1:
            costs = costs.repeat_interleave(stride, 2).repeat_interleave(stride, 3)
        return costs[..., : batch.shape[2], : batch.shape[3]]

    def _prepare(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The checked images with their missing pixels filled, and which pixels were there."""
        check_images(batch)
        if self.channels == 1 and holds_values(batch) and is_grey_as_colour(batch):
            batch = batch[:, :1]
        check_images(batch, channels=self.channels)
        check_same_device(batch=batch, model=self.fill)
        batch = batch.detach().float()
        known = batch.isfinite().all(1)
        return batch.where(known[:, None], self.fill), known

    def _score(self, batch: Tensor) -> Tensor:
        with torch.autocast(batch.device.type, enabled=False):
            return score_in_tiles(self.scorer, batch)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `load` opens. If that fails, any old file stays whole."""
        header = {"channels": self.channels, "classes": self.classes, "colour_masks": self.colour_masks}
        write_model(path, {"recipe": asdict(self.recipe), **header}, self.state_dict())

    def extra_repr(self) -> str:
        return f"{self.recipe}, {self.scorer.setting}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow moves between devices but not casts: in half precision, the mixtures would be ruined."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        return super()._apply(move, recurse)


@single_precision()
def load(path: str | os.PathLike[str]) -> Segmenter:
    """Open a saved model, on the CPU. No code in the file is run."""
    header, tensors = read_model(path)
    try:
        model = Segmenter(**{**header, "recipe": Recipe(**header["recipe"])})
        model.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} holds a model that this torchtex cannot build: {error}") from error
    return model


def is_grey_as_colour(batch: Tensor) -> bool:
    """Whether `(B, C, H, W)` is a grey picture that was saved as RGB."""
    return batch.shape[1] == 3 and bool((batch[:, 1:] == batch[:, :1]).all())
