"""Cues from a pretrained network."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from torchtex._tiles import round_up
from torchtex.cues.cues import CELL, whole_cells
from torchtex.cues.source import Levels, Source
from torchtex.features.pretrained import Pretrained

LEVEL = 3  # a token for each 8 pixels: half as wide would cost four times as much
STRIDE = 2**LEVEL


class Tokens(Source):
    """A network's tokens for the picture that `to_rgb` makes of the bands."""

    def __init__(self, network: str, to_rgb: Callable[[Tensor], Tensor], levels: int) -> None:
        super().__init__()
        self.descriptor, self.to_rgb = Pretrained(network, STRIDE), to_rgb
        self.kinds = [["token"] * self.descriptor.depth * (level == LEVEL) for level in range(levels)]

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        return self.placed(self.descriptor.tokens(self.to_rgb(pyramid[0])))

    def placed(self, tokens: Tensor) -> list[list[Tensor]]:
        return [[tokens] if kinds else [] for kinds in self.kinds]

    def turned_over(self, bands: Tensor) -> Tensor:
        """The tokens of the image mirrored about a diagonal, each back in its place."""
        return self.descriptor.tokens(self.to_rgb(whole_cells(bands)).flip(2, 3).mT).flip(2, 3).mT


def zoomed(tokens: Tensor, size: Sequence[int], new_size: Sequence[int]) -> Tensor:
    """The tokens of an image of `size`, laid over a copy of `new_size`. Both are padded to whole cells."""
    rows, columns = (round_up(side, CELL) // STRIDE for side in new_size)
    down, across = (
        count * side / (own * new_side)
        for count, own, side, new_side in zip((rows, columns), tokens.shape[2:], size, new_size, strict=True)
    )
    stretch = torch.tensor([[[across, 0, across - 1], [0, down, down - 1]]]).to(tokens)
    return grid_sample(
        tokens, affine_grid(stretch, [1, 1, rows, columns], False), "bilinear", "border", False
    )
