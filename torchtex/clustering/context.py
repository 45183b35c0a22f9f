"""The default: classes from the statistics of cells, then borders from patch mixtures of each class."""

import torch
from torch import Tensor

from torchtex._kernels.filter import reflect
from torchtex.clustering.borders import place_borders
from torchtex.clustering.cells import describe_cells
from torchtex.clustering.deep import distinct_with_tokens, with_tokens
from torchtex.clustering.embedding import LAG
from torchtex.clustering.merging import merge_cells
from torchtex.costs.scorer import enlarged
from torchtex.cues.bands import Bands
from torchtex.features.pretrained import Pretrained
from torchtex.features.pyramid import halve

BANDS = 8
MOST_PIXELS = 1_500_000  # larger images are halved until they fit


def cluster_by_context(
    image: Tensor, classes: int | None, generator: torch.Generator, network: str | None = None
) -> Tensor:
    """Vectors `(1, D, H, W)` to labels `(H, W)`, perhaps with the tokens of a pretrained `network`."""
    height, width = image.shape[2:]
    (bands, whitening), zoom = _bands(image), 1
    while bands[0, 0].numel() > MOST_PIXELS:
        bands, zoom = halve(_padded(bands, 2)), 2 * zoom
    pixels = bands[0, 0].numel()
    cell = 4 if pixels < 160**2 else 8 if pixels < 768**2 else 16
    bands = _padded(bands, cell, cell * (LAG + 1))
    cells = describe_cells(bands, cell, generator)
    if network is None:
        labels, costs = merge_cells(cells, classes, generator)
    else:
        cells = with_tokens(cells, Pretrained(network, cell).tokens(whitening.to_rgb(bands))[0])
        labels, costs = merge_cells(cells, classes, generator, distinct_with_tokens)
    labels = place_borders(bands, labels, costs, generator) if len(costs) > 1 else enlarged(labels, cell)
    return enlarged(labels, zoom)[:height, :width]


def _bands(image: Tensor) -> tuple[Tensor, Bands]:
    """Whitened bands, and what made them. Rounding them makes the labels the same on any brightness scale."""
    pixels = image[0].flatten(1)
    step = 1 + pixels.shape[1] // 20_000 * 2
    sample = pixels[:, ::step].sort().values
    tail = sample.shape[1] // 200
    low, high = sample[:, tail, None], sample[:, -1 - tail, None]
    span = (high - low).where(high > low, pixels.amax(1, keepdim=True) - pixels.amin(1, keepdim=True))
    levels = ((pixels - low) / span.where(span > 0, 1)).clamp_(-2, 3).mul_(1024).round_().float()
    bands = Bands(len(levels), BANDS).to(image.device)
    bands.fit([levels.view_as(image)])
    return bands(levels.view_as(image)), bands


def _padded(bands: Tensor, multiple: int, least: int = 0) -> Tensor:
    below, right = (max(-side % multiple, least - side) for side in bands.shape[2:])
    return reflect(bands, 0, right, 0, below)
