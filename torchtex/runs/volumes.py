"""The job that labels volumes as volumes."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._preparation import sample_pixels
from torchtex._tiles import Tile, ceil_div, even_side
from torchtex.files.raster import Header, Raster
from torchtex.files.results import Layout
from torchtex.files.spacing import Spacing
from torchtex.runs.job import MOST_WHOLE_PIXELS, Part, Scale, Tensors, volume_parts
from torchtex.runs.segmenting import UNFAMILIAR, Segment, as_numbers
from torchtex.runs.stamps import PROBABILITIES, RESULT, Stamp
from torchtex.volumes.brightness import SAMPLED_SLICES, SAMPLED_VOXELS, Curves
from torchtex.volumes.segmenter import BLOCK_COSTS, BLOCK_SLICES, PLANE_FLOATS, VolumeSegmenter

UNSTATED = Spacing(1, 1, "", 1)  # what a Zarr has if nobody gave it a spacing


class SegmentVolumes(Segment):
    """What `Segment` becomes for a volume model. Blocks are sent their volume's brightness."""

    model: VolumeSegmenter
    adapts = True

    def suits(self, header: Header) -> bool:
        return header.has_slices and super().suits(header)

    def settled(self, path: Path, header: Header, spacing: Spacing | None = None) -> Header:
        """A file that states no spacing is taken to have the model's."""
        header = super().settled(path, header, spacing)
        if not header.has_slices:
            shape = " x ".join(map(str, header.shape))
            kind = (
                "a 2-D image"
                if len(header.sizes) == 1
                else f"no stack of slices, but has the axes {header.axes}"
            )
            hint = "if its layers are slices, pass --stack" if header.stackable else "it needs a 2-D model"
            raise ValueError(f"the model is a volume model, and this is {kind} ({shape}); {hint}")
        if header.spacing not in (None, UNSTATED):
            self.model.check_spacing(header.spacing)
        return header

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        z, y, x = self.model.spacing
        stated = header.spacing and header.spacing.z and header.spacing != UNSTATED
        spacing: Any = header.spacing if stated else Spacing(y, x, "", z)
        return super().stamp(plain, path, header)._replace(spacing=spacing, slices=self.slices(header))

    def slices(self, header: Header) -> int:
        return header.page_shape[-1]

    def layout(self, header: Header) -> Layout:
        return Layout(header.sizes)

    def is_tiled(self, header: Header) -> bool:
        return math.prod(header.shape[-3:]) > MOST_WHOLE_PIXELS

    def parts(self, header: Header) -> list[Part]:
        return volume_parts(header, self.block(header) or header.shape[-3:], self.model.halo)

    def block(self, header: Header) -> tuple[int, ...] | None:
        """The largest that the model does not divide again."""
        if not self.is_tiled(header):
            return header.shape[-3:] if self.is_large(header) else None
        depth, *plane = header.shape[-3:]
        pixels, across = PLANE_FLOATS // self.model.scorer.floats_a_pixel, self.model.halo[1]
        if (padded := math.prod(plane)) > pixels:
            grid = self.model.scorer.grid
            side = max((math.isqrt(pixels) - 2 * across) // grid * grid, across)
            plane = [even_side(length, side, grid) for length in plane]
            padded = (side + 2 * across) ** 2
        costs = self.model.classes * padded
        return even_side(depth, min(max(BLOCK_COSTS // costs, BLOCK_SLICES[0]), BLOCK_SLICES[1])), *plane

    def study(self, raster: Raster, page: int) -> Curves:
        """From the voxels that the model would sample in the whole volume."""
        depth = self.slices(raster.header)
        step = ceil_div(depth, SAMPLED_SLICES)
        numbers = range(page * depth + step // 2, (page + 1) * depth, step)
        slices = (torch.from_numpy(raster.read(number).floats()) for number in numbers)
        return self.model.brightness(
            torch.cat([sample_pixels(one, SAMPLED_VOXELS // len(numbers)).clone() for one in slices], 1)
        )

    def for_tile(self, found: Curves, tile: Tile) -> tuple[Curves, slice]:
        return found, tile.inner[0]

    def masked(self, pixels: np.ndarray, tile: Tile) -> np.ndarray:
        return pixels

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        curves, slices = self.found or (None, slice(None))
        names = ["indices", UNFAMILIAR, *[PROBABILITIES] * self.probabilities]
        blocks = [self.model.block(volume, names, slices, curves) for volume in batch]
        scores = {name: torch.stack([block.pop(name) for block in blocks]) for name in names}
        indices = scores.pop("indices")
        if self.probabilities:
            scores[PROBABILITIES].masked_fill_(indices[:, None] < 0, torch.nan)
        return scores | {RESULT: as_numbers(indices, indices >= 0, self.model.classes)}
