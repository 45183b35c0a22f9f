"""Columns of autocorrelation: how alike two pixels are, by the distance and direction between them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from torchtex._kernels.region_pairs import region_pair_moments
from torchtex.tables.stack import Columns, Stack, to_host

DISTANCES = 1, 2, 3, 4, 6  # longer ones classify a little better, but leave small cells without a pair
# Steps deeper, down and across, by their angle from rightwards to downwards.
WAYS = {"0": (0, 0, 1), "45": (0, 1, 1), "90": (0, 1, 0), "135": (0, 1, -1)}
IN_DEPTH = {"z": (1, 0, 0)}


@dataclass
class Autocorrelation:
    """Pearson's correlation of the symmetric pairs, as for co-occurrence but of the values themselves."""

    prefix: str

    def __call__(self, stack: Stack) -> Columns:
        ways, regions = WAYS | IN_DEPTH if stack.is_volume else WAYS, stack.regions
        offsets = [distance * step for distance in DISTANCES for way in ways.values() for step in way]
        moments = to_host(region_pair_moments(stack.holed, regions.runs, regions.bounds, offsets))
        pairs, gaps2, sums, sums2 = moments.transpose(3, 0, 2, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            contrast, sum_variance = gaps2 / pairs, (sums2 / pairs - (sums / pairs) ** 2).clip(0)
            values = 1 - 2 * contrast / (sum_variance + contrast + (contrast == 0))
        columns = product(stack.band_suffixes, DISTANCES, ways)
        names = [f"{self.prefix}_{way}_d{distance}{band}" for band, distance, way in columns]
        return names, values.reshape(len(names), len(regions))
