"""What every boundary detector does around its model: checks, exposure, tiles, thinning and files."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from torchtex._arrays import Array
from torchtex._graphs import graphed
from torchtex._kernels.filter import reflect
from torchtex._preparation import known_pixels
from torchtex.boundaries.cues import CueGradient, as_photographs, unit_lab
from torchtex.boundaries.exposure import Range, stretched
from torchtex.boundaries.recipes import BoundaryRecipe
from torchtex.boundaries.thinning import suppress_non_maxima
from torchtex.features.filtering import apply_filters
from torchtex.features.missing import fill_missing
from torchtex.features.tiling import in_tiles, tile_grid
from torchtex.files.models import write_model

TILE = 1024  # the side that a model sees at once on a CPU, margins apart
GPU_TILES = 8  # a GPU takes the pixels of this many tiles at once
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

    @property
    def grid(self) -> int:
        """What tiles start on multiples of."""
        return max([self.cell, *map(tile_grid, self.children())])

    def respond(self, lab: Tensor) -> tuple[Tensor, Tensor | None]:
        """The broad `(B, H, W)` strengths of `unit_lab` images, and their normals if the model knows them."""
        raise NotImplementedError

    def fit_model(
        self, labs: Sequence[Tensor], targets: Sequence[Tensor], steps: int, generator: torch.Generator
    ) -> None:
        raise NotImplementedError

    def forward(self, batch: Array, *, thin: bool = True, levels: Range | None = None) -> Tensor:
        """Without `thin`, the strengths are those from before non-maximum suppression.

        `levels` are black and white, in place of each image's own. Missing pixels get no strength.
        """
        device = next(chain(self.buffers(), self.parameters())).device
        images = as_photographs(batch).detach()
        if isinstance(batch, Tensor) and batch.device != device:
            raise ValueError(
                f"batch is on {batch.device} but the detector is on {device}; move one with .to()"
            )
        count, _, height, width = images.shape
        if not count:
            return images.new_empty(0, height, width, device=device)
        together = 1 if device.type == "cpu" else max(self._pixels_at_once(device) // (height * width), 1)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            parts = [self._strengths(some.to(device), thin, levels) for some in images.split(together)]
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).to(images.dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file for `load_boundaries`. Fitted values are exact in half precision."""
        state = {name: _compact(tensor) for name, tensor in self._learned().items()}
        write_model(path, {"boundaries": asdict(self.recipe)}, state)

    def round_weights(self) -> None:
        for tensor in self._learned().values():
            tensor.copy_(tensor.half())

    def _learned(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if ".descriptor." not in name}

    def _pixels_at_once(self, device: torch.device) -> int:
        return (TILE + 2 * self.reach) ** 2 * (1 if device.type == "cpu" else GPU_TILES)

    @graphed
    def _strengths(self, images: Tensor, thin: bool, levels: Range | None) -> Tensor:
        exposed = stretched(images, levels)
        filled, pixels = fill_missing(exposed, 0.5), self._pixels_at_once(images.device)
        strength = in_tiles(partial(self._detect, thin=thin), filled, pixels, self.reach, self.grid)
        return strength.mul_(known_pixels(exposed))

    def _detect(self, images: Tensor, thin: bool) -> Tensor:
        height, width = images.shape[2:]
        strength, normals = self.respond(
            reflect(unit_lab(images), 0, -width % self.cell, 0, -height % self.cell)
        )
        if thin:
            strength = suppress_non_maxima(strength, normals)
        return strength[:, :height, :width].clamp_(0, 1) * _varies_nearby(images)


def _compact(tensor: Tensor) -> Tensor:
    return tensor.half() if tensor.is_floating_point() and tensor.half().eq(tensor).all() else tensor


def _varies_nearby(images: Tensor) -> Tensor:
    changes = torch.zeros_like(images[:, :1])
    changes[:, :, 1:] += images.diff(dim=2).abs_().sum(1, keepdim=True)
    changes[..., 1:] += images.diff(dim=3).abs_().sum(1, keepdim=True)
    ones = images.new_ones(1, FLAT)
    return apply_filters(changes, (ones, ones), "separable")[:, 0] > 0
