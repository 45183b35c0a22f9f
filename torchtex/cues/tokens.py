"""Cues from a pretrained network."""

from collections.abc import Callable

from torch import Tensor

from torchtex.cues.source import Levels, Source
from torchtex.features.pretrained import Pretrained

LEVEL = 3  # a token for each 8 pixels: half as wide costs four times as much, and gains little


class Tokens(Source):
    """A network's tokens for the picture that `to_rgb` makes of the bands."""

    def __init__(self, network: str, to_rgb: Callable[[Tensor], Tensor], levels: int) -> None:
        super().__init__()
        self.descriptor, self.to_rgb = Pretrained(network, 2**LEVEL), to_rgb
        self.kinds = [["token"] * self.descriptor.depth * (level == LEVEL) for level in range(levels)]

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        return [[self.descriptor.tokens(self.to_rgb(pyramid[0]))] if kinds else [] for kinds in self.kinds]
