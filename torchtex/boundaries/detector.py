"""What every boundary detector does around its model: checks, exposure, tiles, thinning and files."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product

import torch
from torch import Tensor, nn

from torchtex._kernels.filter import reflect
from torchtex.boundaries.cues import CueGradient, check_photographs, unit_lab
from torchtex.boundaries.exposure import Range, stretched
from torchtex.boundaries.recipes import BoundaryRecipe
from torchtex.boundaries.thinning import suppress_non_maxima
from torchtex.features.filtering import apply_filters
from torchtex.features.missing import fill_missing
from torchtex.files.models import write_model

TILE = 1024  # the largest side that a model sees at once, margins apart
FLAT = 7  # no boundary lies in the middle of a square this wide and of one colour


class BoundaryDetector(nn.Module):
    """Maps grey or RGB images `(B, C, H, W)` to thin boundary strengths `(B, H, W)` in [0, 1].

    `fit_boundaries` and `load_boundaries` make one. The strengths have no gradient.
    """

    cell = 1  # a model's images have sides that are multiples of this
    reach: int  # how many pixels away an input can change a strength

    def __init__(self, recipe: BoundaryRecipe, orientations: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.cues: Sequence[CueGradient] = nn.ModuleList(  # type: ignore[assignment]
            CueGradient(cue, orientations) for cue in recipe.cues
        )

    def respond(self, lab: Tensor) -> tuple[Tensor, Tensor | None]:
        """The broad `(B, H, W)` strengths of `unit_lab` images, and their normals if the model knows them."""
        raise NotImplementedError

    def fit_model(
        self, labs: Sequence[Tensor], targets: Sequence[Tensor], steps: int, generator: torch.Generator
    ) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def forward(self, batch: Tensor, *, thin: bool = True, levels: Range | None = None) -> Tensor:
        """Without `thin`, the strengths are those from before non-maximum suppression.

        `levels` are black and white, in place of each image's own. Missing pixels get no strength.
        """
        check_photographs(batch)
        if (device := next(iter(self.state_dict().values())).device) != batch.device:
            raise ValueError(
                f"batch is on {batch.device} but the detector is on {device}; move one with .to()"
            )
        count, _, height, width = batch.shape
        result = batch.new_empty(count, height, width)
        margin = -(-self.reach // self.cell) * self.cell
        together = 1 if batch.is_cpu else max(4 * TILE**2 // (height * width), 1)
        with torch.autocast(batch.device.type, enabled=False):
            for first in range(0, count, together):
                exposed = stretched(batch[first : first + together], levels)
                images = fill_missing(exposed, 0.5)
                for down, across in product(self._spans(height), self._spans(width)):
                    y, x = max(down.start - margin, 0), max(across.start - margin, 0)
                    tile = self._detect(images[..., y : down.stop + margin, x : across.stop + margin], thin)
                    tile = tile[:, down.start - y : down.stop - y, across.start - x : across.stop - x]
                    result[first : first + together, down, across] = tile
                if images is not exposed:
                    result[first : first + together].masked_fill_(exposed.isnan().any(1), 0)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file for `load_boundaries`. Fitted values are exact in half precision."""
        state = {name: t.half() if t.half().eq(t).all() else t for name, t in self._learned().items()}
        write_model(path, {"boundaries": asdict(self.recipe)}, state)

    def round_weights(self) -> None:
        for tensor in self._learned().values():
            tensor.copy_(tensor.half())

    def _learned(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if ".descriptor." not in name}

    def _spans(self, length: int) -> list[slice]:
        count = -(-length // TILE)
        step = -(-length // (count * self.cell)) * self.cell
        return [slice(start, start + step) for start in range(0, length, step)]

    def _detect(self, images: Tensor, thin: bool) -> Tensor:
        height, width = images.shape[2:]
        strength, normals = self.respond(
            reflect(unit_lab(images), 0, -width % self.cell, 0, -height % self.cell)
        )
        if thin:
            strength = suppress_non_maxima(strength, normals)
        return strength[:, :height, :width].clamp_(0, 1) * _varies_nearby(images)


def _varies_nearby(images: Tensor) -> Tensor:
    changes = torch.zeros_like(images[:, :1])
    changes[:, :, 1:] += images.diff(dim=2).abs_().sum(1, keepdim=True)
    changes[..., 1:] += images.diff(dim=3).abs_().sum(1, keepdim=True)
    ones = images.new_ones(1, FLAT)
    return apply_filters(changes, (ones, ones), "separable")[:, 0] > 0
