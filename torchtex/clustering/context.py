"""The default: classes from the statistics of cells, then borders from patch mixtures of each class."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d, one_hot

from torchtex._kernels.filter import reflect
from torchtex.clustering.cells import describe_cells
from torchtex.clustering.merging import LAG, merge_cells
from torchtex.costs.context.bands import Bands
from torchtex.costs.context.patches import SURPRISE, PatchMixtures
from torchtex.costs.examples import Example
from torchtex.features.filtering import window_mean
from torchtex.features.pyramid import halve
from torchtex.labelling.cells import label_cells

MOST_PIXELS = 1_500_000  # larger images are halved until they fit
COMPONENTS = 3
CELL_SHARE, SMOOTHING = 0.2, 3.0  # the part of the costs that comes from the cells, and the Potts weight
REACH = 2  # cells that a border moves freely


def cluster_by_context(image: Tensor, classes: int | None, generator: torch.Generator) -> Tensor:
    """Vectors `(1, D, H, W)` to labels `(H, W)`."""
    height, width = image.shape[2:]
    bands, zoom = _bands(image), 1
    while bands[0, 0].numel() > MOST_PIXELS:
        bands, zoom = halve(_padded(bands, 2)), 2 * zoom
    pixels = bands[0, 0].numel()
    cell = 4 if pixels < 160**2 else 8 if pixels < 768**2 else 16
    bands = _padded(bands, cell, cell * (LAG + 1))
    labels, costs = merge_cells(*describe_cells(bands, cell, generator), classes, generator)
    labels = _place_borders(bands, labels, costs, generator) if len(costs) > 1 else _enlarged(labels, cell)
    return _enlarged(labels, zoom)[:height, :width]


def _bands(image: Tensor) -> Tensor:
    """Whitened bands. Rounding them makes the labels the same on any brightness scale."""
    pixels = image[0].flatten(1)
    sample = pixels[:, :: 1 + pixels.shape[1] // 40_000 * 2].sort().values
    tail = sample.shape[1] // 200
    low, high = sample[:, tail, None], sample[:, -1 - tail, None]
    span = (high - low).where(high > low, pixels.amax(1, keepdim=True) - pixels.amin(1, keepdim=True))
    levels = ((pixels - low) / span.where(span > 0, 1)).clamp_(-2, 3).mul_(1024).round_().float()
    bands = Bands(len(levels))
    bands.fit(levels[:, :: 1 + levels.shape[1] // 40_000 * 2].T)
    return bands(levels.view_as(image))


def _place_borders(bands: Tensor, cells: Tensor, cell_costs: Tensor, generator: torch.Generator) -> Tensor:
    """Mixtures learn from the inside of each class, and compete for the pixels near its borders."""
    cell, classes = bands.shape[2] // len(cells), len(cell_costs)
    near = max_pool2d(one_hot(cells).movedim(2, 0)[None].float(), 2 * REACH + 1, 1, REACH)
    prior = interpolate(cell_costs[None], scale_factor=cell // 2, mode="bilinear")
    costs = CELL_SHARE * prior + SURPRISE * _enlarged(1 - near, cell // 2)
    blocky = _enlarged(cells, cell)
    example = Example(bands, _insides(blocky, cell + 1).cpu())
    for coarse in False, True:
        mixtures = PatchMixtures(bands.shape[1], classes, COMPONENTS, coarse=coarse).to(bands.device)
        mixtures.fit([example], 0.0, generator)
        costs -= (1 - CELL_SHARE) / 2 * mixtures(bands)
    labels = label_cells(costs, 2, SMOOTHING, 8)[0]
    lost = labels.flatten().bincount(minlength=classes) == 0
    return blocky.where(lost[blocky], labels)


def _insides(labels: Tensor, window: int) -> Tensor:
    """-1 near borders, except in a class that has no other pixels."""
    values = labels[None, None].double()
    means = window_mean(torch.cat([values, values.square()], 1), window)[0]
    inside = means[1] - means[0].square() < 0.01
    thin = labels[inside].bincount(minlength=int(labels.max()) + 1) == 0
    return labels.where(inside | thin[labels], -1)


def _padded(bands: Tensor, multiple: int, least: int = 0) -> Tensor:
    below, right = (max(-side % multiple, least - side) for side in bands.shape[2:])
    return reflect(bands, 0, right, 0, below)


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return maps.repeat_interleave(factor, -2).repeat_interleave(factor, -1)
