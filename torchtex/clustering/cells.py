"""Texture statistics of square cells, with a weight for each."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from torchtex.features.filtering import apply_filters, gaussian_blur
from torchtex.features.gabor import gabor_kernels, gabor_magnitude
from torchtex.features.lbp import local_binary_pattern
from torchtex.features.patches import image_patches
from torchtex.features.pyramid import pyramid
from torchtex.textons.assignment import assign_textons
from torchtex.textons.kmeans import kmeans

TEXTONS, PATCH, SAMPLES = 32, 5, 4000
FAINT = 0.01  # a response this small, in standard deviations of the image, counts as flat
# How far a difference in each kind of statistic tells of two textures, rather than of drift within one.
TRUST = {"energy": 1.0, "textons": 1.0, "roughness": 2.0, "patterns": 3.0, "colour": 0.3}


class Cells(NamedTuple):
    statistics: Tensor  # (D, h, w)
    weights: Tensor  # (D,)
    bands: int  # the last statistics are the means of this many bands


def describe_cells(bands: Tensor, cell: int, generator: torch.Generator) -> Cells:
    """Describe bands `(1, C, H, W)` of unit variance in cells of this side."""
    kinds: dict[str, list[Tensor]] = {kind: [] for kind in TRUST}
    waves = gabor_kernels((0.35, 0.24), 6, 0.8).flatten(0, 2).to(bands.device)
    differences = _differences().to(bands.device)
    for level, image in enumerate(pyramid(bands, 3)):
        side, first = cell >> level, image[:, :1]
        kinds["energy"].append((_pooled(gabor_magnitude(first, waves), side) + FAINT).log())
        if level < 2:
            responses = apply_filters(image, differences)
            kinds["roughness"].append(_pooled(responses.abs_().add_(2 * FAINT).log_(), side))
            kinds["patterns"].append(_root_histograms(local_binary_pattern(first, 8, 1, "uniform"), 10, side))
            kinds["textons"].append(_texton_histograms(_shapes(first), TEXTONS, side, generator))
    shades = 8 if bands.shape[1] == 1 else 24
    kinds["colour"] += _texton_histograms(bands, shades, cell, generator), _pooled(bands, cell)
    groups = {kind: torch.cat(maps, 1)[0] for kind, maps in kinds.items()}
    weights = torch.cat(
        [maps.new_full((len(maps),), TRUST[kind] / len(maps)) for kind, maps in groups.items()]
    )
    return Cells(torch.cat(list(groups.values())), weights / weights.sum(), bands.shape[1])


def _differences() -> Tensor:
    """First and second differences along each axis, and their two mixed ones."""
    taps = torch.tensor([[0.0, 1, 0], [-1, 0, 1], [1, -2, 1]])
    return taps[[0, 1, 0, 2, 1, 2], :, None] * taps[[1, 0, 2, 0, 1, 2], None]


def _shapes(image: Tensor) -> Tensor:
    """Patches without their level and with little of their contrast."""
    box = image.new_full((1, PATCH), 1 / PATCH)
    level, power = apply_filters(torch.cat([image, image.square()], 1), (box, box)).split(1, 1)
    contrast = (power - level.square()).clamp_(min=0).sqrt_()
    return image_patches(image, PATCH).sub_(level).mul_(1 / (contrast + 0.3 * contrast.mean() + FAINT))


def _pooled(maps: Tensor, side: int) -> Tensor:
    return gaussian_blur(avg_pool2d(maps, side), 0.5)


def _texton_histograms(vectors: Tensor, count: int, side: int, generator: torch.Generator) -> Tensor:
    drawn = torch.randint(vectors[0, 0].numel(), (SAMPLES,), generator=generator).to(vectors.device)
    centres = kmeans(vectors[0].flatten(1)[:, drawn].T, count, iterations=8, seed=generator)
    return _root_histograms(assign_textons(vectors, centres), count, side)


def _root_histograms(codes: Tensor, bins: int, side: int) -> Tensor:
    """The root makes a share's noise the same at every level."""
    rows, columns = (length // side for length in codes.shape[1:])
    cells = torch.arange(rows * columns, device=codes.device).view(rows, 1, columns, 1)
    places = codes.reshape(rows, side, columns, side) * cells.numel() + cells
    shares = places.flatten().bincount(minlength=bins * cells.numel()).view(1, bins, rows, columns) / side**2
    return gaussian_blur(shares.float(), 0.5).sqrt()
