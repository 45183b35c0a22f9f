"""Cues from the Gaussian's derivatives at each level, and their averages over every larger window."""

import torch
from torch import Tensor

from torchtex.cues.source import Levels, Source
from torchtex.features.filtering import apply_filters, gaussian_blur
from torchtex.features.pyramid import halve

POOLED_LEVELS = 3  # the scales whose shapes are also averaged over every larger window
MEASURES = 10  # that are averaged, for each band and scale
FAINT = 0.01  # a gradient this small, in standard deviations of the image, counts as flat


class Derivatives(Source):
    """Gradient and curvature, and statistics of edges, ridges and directions, for the first `bands`."""

    columns: Tensor
    rows: Tensor

    def __init__(self, bands: int, levels: int) -> None:
        super().__init__()
        self.bands = bands
        x = torch.arange(-3.0, 4.0)
        bell = (-x * x / 2).softmax(0)
        slope, curve = x * bell, (x * x - (x * x * bell).sum()) * bell
        # The Gaussian's derivatives along x, y, xx, yy and xy.
        self.register_buffer("columns", torch.stack([bell, slope, bell, curve, slope]), persistent=False)
        self.register_buffer("rows", torch.stack([slope, bell, curve, bell, slope]), persistent=False)
        self.kinds = []
        for level in range(levels):
            pooled, shapes = bands * min(level, POOLED_LEVELS), 3 * bands * (level < levels - 1)
            statistics = ["contrast"] * pooled + ["form"] * 3 * pooled + ["direction"] * 2 * pooled
            self.kinds.append(statistics + ["form"] * 4 * pooled + ["shape"] * shapes)

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        levels: list[list[Tensor]] = []
        means: list[Tensor] = []
        for level, image in enumerate(pyramid):
            maps, last = [], level == len(pyramid) - 1
            if means:
                maps += _statistics(pooled := torch.cat(means, 1) if len(means) > 1 else means[0])
                means = [] if last else [halve(pooled)]
            if not last:
                shapes, measures = _shapes(self._derivatives(image[:, : self.bands]), level < POOLED_LEVELS)
                maps += shapes
                means += measures
            levels.append(maps)
        return levels

    def _derivatives(self, maps: Tensor) -> Tensor:
        return apply_filters(maps, (self.columns, self.rows)).unflatten(1, (-1, 5))


class Texture(Derivatives):
    """`Derivatives`, then the shapes in the first band's fine contrast, which find cracks and borders."""

    def __init__(self, bands: int, levels: int) -> None:
        super().__init__(bands, levels)
        for kinds in self.kinds[1:-1]:
            kinds += ["shape"] * 3

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        levels = super().forward(pyramid)
        contrast = gaussian_blur(levels[1][0][:, :1], 1.0)
        for maps in levels[1:-1]:
            maps += _shapes(self._derivatives(contrast), False)[0]
            contrast = halve(contrast)
        return levels


def _shapes(derivatives: Tensor, pooled: bool) -> tuple[list[Tensor], list[Tensor]]:
    """Each pixel's gradient and two curvatures; and, if `pooled`, the measures, halved."""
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
    means = means.unflatten(1, (-1, MEASURES))
    strength = means[:, :, 0] + FAINT
    shares, contrast = means[:, :, 2:] / strength[:, :, None], strength.log()
    coherence = shares[:, :, :4].square().unflatten(2, (2, 2)).sum(3).sqrt_()
    grouped = [coherence, shares[:, :, :2], shares[:, :, 4:].sqrt()]
    return [contrast, means[:, :, 1] - contrast, *(maps.flatten(1, 2) for maps in grouped)]
