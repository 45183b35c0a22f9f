"""The cues of a list of sources, as one stack of maps for each level of a pyramid."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from torchtex._kernels.filter import reflect
from torchtex.cues.source import Levels, Source
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import pyramid

CELL = 32  # images are padded to a multiple of this, so that few levels have an odd side


class Cues(nn.Module):
    """Maps bands `(B, C, H, W)`, padded by `whole_cells`, to the maps of all its sources, level by level."""

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__()
        self.sources = nn.ModuleList(sources)
        levels = zip(*(source.kinds for source in sources), strict=True)
        self.kinds = [[kind for kinds in level for kind in kinds] for level in levels]

    def forward(self, bands: Tensor, last: list[list[Tensor]] | None = None) -> Levels:
        """`last` stands in for what the last source would give."""
        images = pyramid(bands, len(self.kinds))
        *others, final = self.sources
        levels = zip(*(source(images) for source in others), last or final(images), strict=True)
        return [concatenate([maps for stacks in level for maps in stacks], 1) for level in levels]


def whole_cells(bands: Tensor) -> Tensor:
    below, right = -bands.shape[2] % CELL, -bands.shape[3] % CELL
    return reflect(bands, 0, right, 0, below) if below or right else bands


def vectors_at(levels: Levels, y: Tensor, x: Tensor) -> Tensor:
    """The `(N, D)` values of one image's maps at these pixels, interpolated from each level."""
    places = (2 * torch.stack([x, y], 1) + 1).to(levels[0].device)[None, None]
    values = []
    for level, maps in enumerate(levels):
        size = places.new_tensor(maps.shape[:1:-1]) * 2**level
        values.append(grid_sample(maps, places / size - 1, "bilinear", "border", False))
    return concatenate(values, 1)[0, :, 0].T
