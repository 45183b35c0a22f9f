"""The recipe "deep": the default's network, guided at an eighth of the resolution by DINOv2's tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtex.boundaries.learned import NetworkDetector
from torchtex.boundaries.network import CELL, Network
from torchtex.boundaries.recipes import BoundaryRecipe
from torchtex.features.networks import USUAL_MEAN, USUAL_SPREAD
from torchtex.features.pretrained import Pretrained
from torchtex.features.pyramid import double

AXES, GROUPS = 64, 8  # that tokens are projected to, and the sets of them whose steps are measured apart
FAINT = 0.05  # a squared step that counts as none
# Red, green and blue in L*, a* and b*, linearised at middle grey. The network does not mind the rest.
PRIMARIES = (0.67, 0.27), (-0.24, -0.03), (0.03, -0.67)


class GuidedNetwork(Network):
    """Takes tokens `(B, depth, H / 8, W / 8)` after the other inputs."""

    def __init__(self, cues: int, depth: int) -> None:
        super().__init__(cues)
        self.add_layers(
            {"project": (AXES, depth, 1), "steps": (32, AXES + 4 * GROUPS, 3), "guide": (32, 32, 3)}
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        axes = self._convolve("project", inputs[-1].contiguous(memory_format=torch.channels_last))
        found = self._layer("steps", torch.cat([axes.relu(), *_steps(axes)], 1))
        return self.logits(inputs[:-1], self._convolve("guide", found))


class DeepDetector(NetworkDetector):
    def __init__(self, recipe: BoundaryRecipe) -> None:
        super().__init__(recipe)
        self.tokens = Pretrained(stride=CELL)
        self.network = GuidedNetwork(len(recipe.cues), self.tokens.depth)
        self.reach = max(self.reach, self.tokens.radius)

    def inputs(self, lab: Tensor) -> list[Tensor]:
        lightness, a, b = lab.unbind(1)
        colours = [
            (lightness + 0.5 + by_a * a + by_b * b - mean) / spread
            for (by_a, by_b), mean, spread in zip(PRIMARIES, USUAL_MEAN, USUAL_SPREAD, strict=True)
        ]
        return [*super().inputs(lab), double(self.tokens.tokens(torch.stack(colours, 1)))]


def _steps(axes: Tensor) -> list[Tensor]:
    """How far the tokens on either side of each differ, in four directions. A border has no sign."""
    height, width = axes.shape[2:]
    padded = pad(axes, (1, 1, 1, 1), "replicate")

    def shifted(down: int, across: int) -> Tensor:
        return padded.narrow(2, 1 + down, height).narrow(3, 1 + across, width)

    steps = (shifted(y, x) - shifted(-y, -x) for y, x in ((0, 1), (1, 1), (1, 0), (1, -1)))
    return [(step.square().unflatten(1, (GROUPS, -1)).mean(2) + FAINT).sqrt() for step in steps]
