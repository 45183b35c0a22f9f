"""The job that writes boundary maps."""

import os

import numpy as np
import torch
from torch import Tensor

from torchtex._tiles import round_up
from torchtex.boundaries.detector import TILE, BoundaryDetector
from torchtex.boundaries.exposure import Range, sample_step, value_range
from torchtex.boundaries.loading import load_boundaries
from torchtex.boundaries.overlay import inked
from torchtex.features.missing import FILL_REACH
from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout
from torchtex.runs.job import MOST_WHOLE_PIXELS, TILE_SIDE, Job, Scale, Tensors, own_copy, tiled_past
from torchtex.runs.stamps import RESULT, Stamp

TILE_GRID = 64  # at least: a multiple of the 16 that a TIFF's tiles need


class Boundaries(Job):
    """Thin boundary strengths from 0 to 255, by a detector, its file, or a shipped recipe's name."""

    noun, adapts = "boundary maps", True

    def __init__(self, detector: BoundaryDetector | str | os.PathLike[str] = "default") -> None:
        detector = own_copy(detector if isinstance(detector, BoundaryDetector) else load_boundaries(detector))
        super().__init__(detector)
        self.detector = detector

    def takes(self, bands: int) -> bool:
        return bands in (1, 3)

    def layout(self, header: Header) -> Layout:
        """A tile with its halo is no larger than the detector's own, so it is not divided again."""
        spare = self.halo(header) - self.detector.reach
        return tiled_past(
            header, MOST_WHOLE_PIXELS, TILE - round_up(2 * spare, max(self.detector.grid, TILE_GRID))
        )

    def halo(self, header: Header) -> int:
        return round_up(self.detector.reach + FILL_REACH * header.may_lack_data, self.detector.grid)

    def study(self, raster: Raster, page: int) -> Range:
        return page_range(raster, page)

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        return {RESULT: (255 * self.detector(batch, levels=self.found)).round().byte()}

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        return inked(picture, torch.from_numpy(result.floats()[0]))


def page_range(raster: Raster, page: int) -> Range:
    """The range that `stretched` would find in the whole page, read a tile at a time."""
    height, width = raster.header.sizes[page]
    samples, extremes, step = [], [], sample_step(height * width)
    for rows, columns in Layout(raster.header.sizes, TILE_SIDE).windows(page):
        tile = raster.read(page, (rows, columns)).floats()
        firsts = -(np.arange(rows.start, rows.stop) * width + columns.start) % step
        samples.append(np.hstack([tile[:, y, first::step] for y, first in enumerate(firsts)]))
        extremes += [np.fmin.reduce(tile, None), np.fmax.reduce(tile, None)]
    low, high = value_range(
        torch.from_numpy(np.hstack(samples))[None], torch.from_numpy(np.array([extremes]))
    )
    return float(low), float(high)
