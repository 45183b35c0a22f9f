"""Columns of histograms of local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from torchtex.features.lbp import LBP
from torchtex.tables.maps import code_counts, shares
from torchtex.tables.regions import interiors
from torchtex.tables.stack import Columns, Stack

POINTS, RADII = 8, (1, 2, 3)
ORIENTED = tuple(LBP(POINTS, radius, "nri_uniform") for radius in RADII)
# Oriented codes come as: no point set; the turns of one point set, of two, and so on; all set; the rest.
FIRST_TURNS = [0, *range(1, POINTS * (POINTS - 1) + 2, POINTS), POINTS * (POINTS - 1) + 2]


@dataclass
class Patterns:
    """The share of each code of one `LBP`, in each band."""

    prefix: str
    descriptor: LBP

    def __call__(self, stack: Stack) -> Columns:
        counts = np.stack([_counts(stack, band, [self.descriptor])[0] for band in range(len(stack.pixels))])
        return _columns([self.prefix], counts[:, None], stack)


@dataclass
class UniformPatterns:
    """The uniform patterns at each of `RADII`. Both kinds are made from one count."""

    prefix: str
    oriented: bool

    def __call__(self, stack: Stack) -> Columns:
        if stack.oriented_counts is None:
            bands = range(len(stack.pixels))
            stack.oriented_counts = np.array([_counts(stack, band, ORIENTED) for band in bands])
        counts = stack.oriented_counts
        if not self.oriented:
            counts = np.add.reduceat(counts, FIRST_TURNS, axis=2)
        return _columns([f"{self.prefix}_r{radius}" for radius in RADII], counts, stack)


def _columns(prefixes: list[str], counts: np.ndarray, stack: Stack) -> Columns:
    """From counts `(bands, prefixes, codes, regions)`."""
    codes = range(counts.shape[2])
    names = [f"{each}_{code}{band}" for band in stack.band_suffixes for each in prefixes for code in codes]
    return names, shares(counts).reshape(len(names), len(stack.regions))


def _counts(stack: Stack, band: int, descriptors: Sequence[LBP]) -> list[np.ndarray]:
    """For descriptors of growing reach. A pattern counts if all within its reach is of one region."""
    slices, numbers = stack.pixels[band, :, None], stack.numbers(slice(band, band + 1))
    counts, reach = [], 0
    masks: Iterator[Tensor] = interiors(numbers)
    for descriptor in descriptors:
        inside, reach = next(islice(masks, descriptor.radius - reach - 1, None)), descriptor.radius
        within = torch.where(inside, numbers, 0)
        counts.append(code_counts(descriptor, descriptor.bins, slices, within, len(stack.regions)))
    return counts
