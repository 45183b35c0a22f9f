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
from torchtex.features.missing import fill_missing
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
        self.register_buffer("values", torch.arange(classes))
        self.register_buffer("fill", torch.zeros(channels, 1, 1))

    @property
    def smoothing(self) -> float:
        """The Potts weight that goes with `costs`. At 0 there is no cut."""
        return self.scorer.setting.smoothing

    @property
    def class_names(self) -> list[str]:
        """The `names`, or else the values as text."""
        values = self.values.tolist()
        return self.names or [f"0x{value:06X}" if self.colour_masks else str(value) for value in values]

    def forward(self, batch: Tensor) -> Tensor:
        batch, known = self.prepare(batch)
        return self.values.take(self.label(self.score(batch), batch)).where(known, -1)

    def costs(self, batch: Tensor) -> Tensor:
        """Each pixel's cost `(B, classes, H, W)` for each of `values`, before the cut. Lower is likelier."""
        costs, stride = self.score(self.prepare(batch)[0]), self.scorer.setting.stride
        if stride > 1:
            costs = costs.repeat_interleave(stride, 2).repeat_interleave(stride, 3)
        return costs[..., : batch.shape[2], : batch.shape[3]]

    def prepare(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The checked images with their missing pixels filled, and which pixels were there."""
        check_images(batch)
        batch = batch.detach().float()
        known = batch.isfinite().all(1)
        if self.channels == 1 and holds_values(batch) and is_grey_as_colour(batch):
            batch = batch[:, :1]
        check_images(batch, channels=self.channels)
        check_same_device(batch=batch, model=self.fill)
        return fill_missing(batch, self.fill), known

    def score(self, prepared: Tensor) -> Tensor:
        """The costs of each cell of the scorer's stride."""
        with torch.autocast(prepared.device.type, enabled=False):
            return score_in_tiles(self.scorer, prepared)

    def label(self, costs: Tensor, prepared: Tensor) -> Tensor:
        """Each pixel's index into `values`. Only a recipe's refinements read the images' channels."""
        labels = label_cells(costs, self.scorer.setting.stride, self.smoothing, self.scorer.connectivity)
        labels = labels[:, : prepared.shape[2], : prepared.shape[3]]
        if self.recipe.refine:
            with torch.autocast(prepared.device.type, enabled=False):
                for index, image in enumerate(prepared):
                    labels[index] = refine(labels[index], image[None], self.scorer)
        return labels

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `load` opens. If that fails, any old file stays whole."""
        header = {
            key: getattr(self, key) for key in ("channels", "classes", "colour_masks", "names", "palette")
        }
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
    return batch.shape[1] == 3 and bool(((batch[:, 1:] == batch[:, :1]) | batch[:, 1:].isnan()).all())
