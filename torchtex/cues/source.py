"""What every source of cues has, and the plainest one."""

from torch import Tensor, nn

Levels = list[Tensor]  # stacks of maps `(B, D, h, w)`, each half the size of the last, rounded up


class Source(nn.Module):
    """Maps a pyramid of bands to some stacks of maps for each of its levels.

    `kinds` names each of those maps, level by level, so that training can treat kinds differently.
    """

    kinds: list[list[str]]

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        raise NotImplementedError


class Intensities(Source):
    """The bands themselves."""

    def __init__(self, bands: int, levels: int) -> None:
        super().__init__()
        self.kinds = [["intensity"] * bands for _ in range(levels)]

    def forward(self, pyramid: Levels) -> list[list[Tensor]]:
        return [[bands] for bands in pyramid]
