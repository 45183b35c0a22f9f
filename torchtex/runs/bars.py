"""A microscope's data bars on a page that is too large to read whole."""

import numpy as np
import torch

from torchtex._preparation import BAR_COLUMNS, BAR_ROW, data_bars
from torchtex._tiles import tiles
from torchtex.files.raster import Raster

PIXELS_A_READ = 1 << 23


def rows_between_bars(raster: Raster, page: int) -> range:
    """The rows that `data_bars` would leave. The page is read only if its first or last row is flat."""
    height, width = raster.header.sizes[page]

    def sample(rows: slice) -> np.ndarray:
        return raster.read(page, (rows, slice(0, width))).floats()[..., :: 1 + width // BAR_COLUMNS].copy()

    ends = [sample(slice(row, row + 1))[0] for row in (0, height - 1)]
    if all(np.unique(row, return_counts=True, equal_nan=False)[1].max() < BAR_ROW * row.size for row in ends):
        return range(height)
    strips = [sample(tile.core[0]) for tile in tiles([height], [max(PIXELS_A_READ // width, 1)])]
    kept = (~data_bars(torch.from_numpy(np.hstack(strips))[None])[0]).nonzero()
    return range(int(kept[0]), int(kept[-1]) + 1)
