"""Texture cues at six scales, each stored no finer than it varies."""

import torch
from torch import Tensor, nn

from torchtex.features.descriptor import concatenate
from torchtex.features.filtering import apply_filters
from torchtex.features.pyramid import halve, pyramid

LEVELS = 6
CELL = 2 ** (LEVELS - 1)  # the side of a cell of the coarsest level
POOLED_LEVELS = 3  # the scales whose shapes are also averaged over every larger window
FAINT = 0.01  # a gradient this small, in standard deviations of the image, counts as flat


class Cues(nn.Module):
    """Maps bands `(B, C, H, W)` to one stack of maps for each level of their pyramid."""

    columns: Tensor
    rows: Tensor

    def __init__(self) -> None:
        super().__init__()
        x = torch.arange(-3.0, 4.0)
        bell = (-x * x / 2).softmax(0)
        slope, curve = x * bell, (x * x - (x * x * bell).sum()) * bell
        # The Gaussian's derivatives along x, y, xx, yy and xy.
        self.register_buffer("columns", torch.stack([bell, slope, bell, curve, slope]))
        self.register_buffer("rows", torch.stack([slope, bell, curve, bell, slope]))

    def forward(self, bands: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        means: list[Tensor] = []
        for level, image in enumerate(pyramid(bands, LEVELS)):
            maps = [image]
            if means:
                maps += _statistics(pooled := torch.cat(means, 1) if len(means) > 1 else means[0])
                means = [halve(pooled)] if level < LEVELS - 1 else []
            if level < LEVELS - 1:
                derivatives = apply_filters(image, (self.columns, self.rows)).unflatten(1, (-1, 5))
                invariants, shapes = _shapes(derivatives, pooled=level < POOLED_LEVELS)
                maps += invariants
                means += shapes
            levels.append(concatenate(maps, 1))
        return levels


def _shapes(derivatives: Tensor, *, pooled: bool) -> tuple[list[Tensor], list[Tensor]]:
    """Each pixel's gradient and two curvatures; and, if `pooled`, ten measures, halved."""
    x, y, xx, yy, xy = derivatives.unbind(2)
    across, down, skew, bend = x * x, y * y, (xx - yy).mul_(0.5), (xx + yy).mul_(0.5)
    gradient, spread = (across + down).sqrt_(), (skew * skew).addcmul_(xy, xy).sqrt_()
    high, low = bend + spread, bend.sub_(spread)
    if not pooled:
        return [gradient, high, low], []
    floored = gradient + FAINT
    # Directions are doubled in angle, so that opposite edges of a stripe add up.
    directions = [across.sub_(down).div_(floored), (2 * x).mul_(y).div_(floored), skew, xy]
    valleys_and_ridges = [high.relu(), (-low).relu_(), low.relu(), (-high).relu_()]
    measures = torch.stack(
        [halve(maps) for maps in (gradient, floored.log_(), *directions, *valleys_and_ridges)], 2
    )
    return [gradient, high, low], [measures.flatten(1, 2)]


def _statistics(means: Tensor) -> list[Tensor]:
    """Averaged measures as cues. Only the first changes with contrast."""
    means = means.unflatten(1, (-1, 10))
    strength = means[:, :, 0] + FAINT
    shares, contrast = means[:, :, 2:] / strength[:, :, None], strength.log()
    coherence = shares[:, :, :4].square().unflatten(2, (2, 2)).sum(3).sqrt_()
    grouped = [coherence, shares[:, :, :2], shares[:, :, 4:].sqrt()]
    return [contrast, means[:, :, 1] - contrast, *(maps.flatten(1, 2) for maps in grouped)]
