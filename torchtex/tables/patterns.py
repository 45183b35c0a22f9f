"""Columns of histograms of local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

from dataclasses import dataclass

import numpy as np

from torchtex.features.lbp import LBP
from torchtex.tables.maps import code_counts, shares
from torchtex.tables.stack import Columns, Stack

# The paper's three circles, whose uniform patterns do not change when a texture turns.
CIRCLES = {f"_r{radius}": LBP(8 * radius, radius, "uniform") for radius in (1, 2, 3)}
ORIENTED = {"": LBP(8, 1, "nri_uniform")}


@dataclass
class Patterns:
    """The share of each code in each band. A pattern counts if all within its reach is of one region."""

    prefix: str
    circles: dict[str, LBP]  # by what they add to the prefix

    def __call__(self, stack: Stack) -> Columns:
        names, values = [], []
        for band, suffix in enumerate(stack.band_suffixes):
            for circle, lbp in self.circles.items():
                slices, numbers = stack.pixels[band, :, None], stack.inner_numbers(band, lbp.radius)
                values.append(shares(code_counts(lbp, lbp.bins, slices, numbers, len(stack.regions))))
                names += [f"{self.prefix}{circle}_{code}{suffix}" for code in range(lbp.bins)]
        return names, np.concatenate(values)
