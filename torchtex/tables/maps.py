"""Columns that sum up a map over each region: the mean and spread of values, or the shares of codes."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._checks import check_integer
from torchtex._kernels.glcm.pairs import widest_float
from torchtex._tiles import Box, even_side, tiles
from torchtex.features.missing import fill_missing
from torchtex.features.tiling import tile_grid
from torchtex.histograms.local import MOST_BINS
from torchtex.tables.stack import Columns, Stack, to_host
from torchtex.textons.dictionary import TextonDictionary
from torchtex.textons.pca import PCA

TILE_SIDE, GPU_TILE_SIDE = 512, 2048
SIDE_TO_HALO = 12  # a tile is at least this many times as wide as its halo


@dataclass
class Described:
    """Any module from images to vectors, or to codes if it or its last step has `bins`."""

    prefix: str
    descriptor: nn.Module

    def __call__(self, stack: Stack) -> Columns:
        slices, numbers = stack.pixels.transpose(0, 1), stack.numbers(slice(None))
        descriptor, count = _on(self.descriptor, slices.device), len(stack.regions)
        if stack.known is not None and not getattr(descriptor, "skips_missing", False):
            means = stack.holed.transpose(0, 1).nanmean((2, 3), keepdim=True)
            slices = fill_missing(slices, means.nan_to_num())
        if bins := getattr(_steps(descriptor)[-1], "bins", None):
            names = [f"{self.prefix}_{code}" for code in range(bins)]
            return names, shares(code_counts(descriptor, bins, slices, numbers, count))
        values = _mean_and_spread(descriptor, slices, numbers, count)
        indices = [f"_{index}" for index in range(len(values) // 2)] if len(values) > 2 else [""]
        return [f"{self.prefix}_{kind}{index}" for kind, index in product(("mean", "std"), indices)], values


@dataclass
class Intensity:
    prefix: str

    def __call__(self, stack: Stack) -> Columns:
        values = [
            _mean_and_spread(nn.Identity(), band[:, None], stack.numbers(slice(i, i + 1)), len(stack.regions))
            for i, band in enumerate(stack.pixels)
        ]
        names = [f"{self.prefix}_{kind}{band}" for band in stack.band_suffixes for kind in ("mean", "std")]
        return names, np.concatenate(values)


def code_counts(
    descriptor: nn.Module,
    bins: int,
    slices: Tensor,
    numbers: Tensor,
    count: int,
    inside: Tensor | None = None,
) -> np.ndarray:
    """`(bins, count)`: how often each code occurs in each region of `numbers`, where `inside`."""
    check_integer(bins, "the number of codes", 1, MOST_BINS)
    counts = numbers.new_zeros((count + 1) * bins, dtype=torch.int64)
    for box, codes in _maps(descriptor, slices, 3):
        keys = numbers[box].long().mul_(bins).add_(codes).flatten()
        ones = counts.new_ones(1).expand_as(keys) if inside is None else inside[box].flatten().long()
        counts.scatter_add_(0, keys, ones)
    return counts.cpu().numpy().reshape(count + 1, bins)[1:].T


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts `(..., codes, regions)` as shares. A region with none gives NaN."""
    with np.errstate(invalid="ignore"):
        return np.divide(counts, counts.sum(-2, keepdims=True), order="C")


def _mean_and_spread(descriptor: nn.Module, slices: Tensor, numbers: Tensor, count: int) -> np.ndarray:
    """`(2 * values, count)`: the means, then the standard deviations."""
    totals = None
    for box, vectors in _maps(descriptor, slices, 4):
        if totals is None:
            totals = vectors.new_zeros((3, vectors.shape[1], count + 1), dtype=widest_float(vectors.device))
        places = numbers[box].where(vectors.sum(1).isfinite(), 0).flatten().long()
        totals[0, 0].scatter_add_(0, places, totals.new_ones(1).expand_as(places))
        for sums, squares, values in zip(totals[1], totals[2], vectors.unbind(1), strict=True):
            values = values.to(totals.dtype).flatten()
            sums.scatter_add_(0, places, values)
            squares.scatter_add_(0, places, values.square())
    assert totals is not None
    means, mean_squares = totals[1:, :, 1:] / totals[0, 0, 1:]
    return to_host(torch.cat([means, (mean_squares - means.square()).clamp(min=0).sqrt()]))


def _maps(descriptor: nn.Module, slices: Tensor, axes: int) -> Iterator[tuple[Box, Tensor]]:
    """The descriptor's map of `(slices, C, H, W)`, a box at a time. Only one with a `radius` is tiled."""
    count, _, height, width = slices.shape
    radius, side = _radius(descriptor), TILE_SIDE if slices.is_cpu else GPU_TILE_SIDE
    longest = max(height, width) if radius is None else max(side, SIDE_TO_HALO * radius)
    rows = even_side(height, longest, grid := tile_grid(descriptor))
    sides = max(side**2 // (height * width), 1), rows, even_side(width, max(longest**2 // rows, 1), grid)
    for tile in tiles((count, height, width), sides, (0, radius or 0, radius or 0)):
        batch = slices[tile.padded[0], :, *tile.padded[1:]]
        result = descriptor(batch)
        if result.ndim != axes or result.shape[-2:] != batch.shape[-2:]:
            wanted = "(B, D, H, W), or (B, H, W) and have `bins`"
            raise TypeError(
                f"a descriptor must give {wanted}; {tuple(batch.shape)} gave {tuple(result.shape)}"
            )
        yield tile.core, result[..., *tile.inner[1:]]


def _steps(descriptor: nn.Module) -> list[nn.Module]:
    return list(descriptor) if isinstance(descriptor, nn.Sequential) else [descriptor]


def _radius(descriptor: nn.Module) -> int | None:
    spatial = [
        step for step in _steps(descriptor) if not isinstance(step, (PCA, TextonDictionary, nn.Identity))
    ]
    radii = [getattr(step, "radius", None) for step in spatial]
    return None if None in radii else sum(radii)  # type: ignore[arg-type]


def _on(module: nn.Module, device: torch.device) -> nn.Module:
    """The user's module stays where it is."""
    placed = all(tensor.device == device for tensor in (*module.parameters(), *module.buffers()))
    return module if placed else deepcopy(module).to(device)
