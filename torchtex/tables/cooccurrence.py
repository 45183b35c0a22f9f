"""Columns of co-occurrence statistics, as Haralick et al. (1973) and, for volumes, IBSI define them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.glcm import formulas
from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._kernels.region_pairs import region_pair_totals
from torchtex.features.descriptor import check_unit_range
from torchtex.features.glcm import statistic_indices
from torchtex.features.levels import SAMPLE, check_not_flat, check_stored_range, grey_levels, may_be_flat
from torchtex.tables.stack import Columns, Stack, to_host

# Steps deeper, down and across: one of each opposite pair. The first four keep to a slice.
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]
CACHED_PIXELS = 1 << 17  # their temporaries stay in a processor's cache
CACHED_REGIONS = 1 << 11
ORIGIN = 4  # its place among the totals


@dataclass
class Cooccurrence:
    prefix: str
    levels: int
    distances: Sequence[int]
    value_range: Sequence[float] | None
    statistics: Sequence[str] = formulas.HARALICK

    def __call__(self, stack: Stack) -> Columns:
        directions, regions = DIRECTIONS if stack.is_volume else DIRECTIONS[:4], stack.regions
        offsets = [distance * step for distance in self.distances for way in directions for step in way]
        totals = region_pair_totals(self._grey(stack), regions.runs, regions.bounds, self.levels, offsets)
        shape = len(stack.pixels), len(regions), len(self.distances), len(directions), formulas.SUMS
        by_distance = to_host(totals).reshape(shape)
        if stack.is_volume:
            by_distance[..., ORIGIN] += 2  # IBSI numbers both levels of a pair from 1
        pieces = np.array_split(by_distance, len(regions) // CACHED_REGIONS + 1, axis=1)
        values = np.concatenate([self._over_directions(piece) for piece in pieces], axis=-1)
        distances = [f"_d{distance}" for distance in self.distances] if len(self.distances) > 1 else [""]
        columns = product(stack.band_suffixes, distances, self.statistics)
        names = [f"{self.prefix}_{statistic}{distance}{band}" for band, distance, statistic in columns]
        return names, values.reshape(len(names), len(regions))

    def _grey(self, stack: Stack) -> Tensor:
        self._check_scale(stack)
        pixels = stack.holed
        dtype = torch.int8 if self.levels <= 128 else torch.int32  # regions are read in no order
        grey = on_huge_pages(pixels.new_empty(pixels.shape, dtype=dtype))
        most = CACHED_PIXELS if pixels.is_cpu else pixels.numel()
        for values, place in zip(pixels.flatten().split(most), grey.view(-1).split(most), strict=True):
            if stack.stored and self.value_range:
                black, white = stack.stored
                values = (values * float(white - black)).round_().add_(black)
            place.copy_(grey_levels(values, self.levels, self.value_range))
        return grey

    def _check_scale(self, stack: Stack) -> None:
        if stack.stored and self.value_range:
            check_stored_range(self.value_range, f"{stack.name}'s integers")
        elif stack.stored != (0, 255) and may_be_flat(self.levels, self.value_range):
            if self.value_range is None:
                check_unit_range(stack.pixels, "scale it, or pass value_range=(low, high)", stack.name)
            sample = stack.pixels.flatten(1)[:, stack.regions.sample(SAMPLE)]
            check_not_flat(sample, self.levels, self.value_range, stack.name, stack.stored)

    def _over_directions(self, totals: np.ndarray) -> np.ndarray:
        """`(bands, regions, distances, directions, SUMS)` to `(bands, distances, statistics, regions)`."""
        totals = np.ascontiguousarray(totals.transpose(4, 3, 0, 2, 1))
        has_pairs = totals[0] > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            every = formulas.statistics(*totals)
            chosen = np.where(has_pairs, [every[index] for index in statistic_indices(self.statistics)], 0)
            means = chosen.sum(1) / has_pairs.sum(0)
        means[[name.endswith("entropy") for name in self.statistics]] /= math.log(2)
        return np.moveaxis(means, 0, 2)
