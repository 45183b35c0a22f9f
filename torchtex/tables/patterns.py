"""Columns of histograms of local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from torchtex.features.lbp import LBP
from torchtex.tables.maps import code_counts, shares
from torchtex.tables.stack import Columns, Stack

NARROW = 256


class SmoothedLBP(LBP):
    """Uniform patterns of the sums of 3 x 3 pixels, so that the points of a wide circle miss less."""

    def __init__(self, radius: int) -> None:
        super().__init__(8, radius, "uniform")
        self.radius += 1

    def describe(self, batch: Tensor) -> Tensor:
        # Added in a fixed order, so that every device finds the same ties.
        padded = pad(batch, (1, 1, 1, 1))
        rows = padded[..., :-2] + padded[..., 2:] + padded[..., 1:-1]
        return super().describe(rows[..., :-2, :] + rows[..., 2:, :] + rows[..., 1:-1, :])


# The paper's three circles, whose uniform patterns do not change when a texture turns.
CIRCLES = {f"_r{radius}": LBP(8 * radius, radius, "uniform") for radius in (1, 2, 3)}
COARSE: dict[str, LBP] = {f"_r{radius}": SmoothedLBP(radius) for radius in (2, 4)}
ORIENTED = {"": LBP(8, 1, "nri_uniform")}


@dataclass
class Patterns:
    """The share of each code in each band. A pattern counts if all within its reach is of one region."""

    prefix: str
    circles: dict[str, LBP]  # by what they add to the prefix

    def __call__(self, stack: Stack) -> Columns:
        names, values = [], []
        for band, suffix in enumerate(stack.band_suffixes):
            slices = _widened(stack.pixels[band])[:, None]
            numbers = _widened(stack.regions.numbers)
            for circle, lbp in self.circles.items():
                inside = _widened(stack.interior(band, lbp.radius))
                values.append(shares(code_counts(lbp, lbp.bins, slices, numbers, len(stack.regions), inside)))
                names += [f"{self.prefix}{circle}_{code}{suffix}" for code in range(lbp.bins)]
        return names, np.concatenate(values)


def _widened(slices: Tensor) -> Tensor:
    """Narrow slices side by side, since long rows are coded faster. No pattern across a seam is counted."""
    _, height, width = slices.shape
    return slices.transpose(0, 1).reshape(1, height, -1) if width < NARROW and slices.is_cpu else slices
