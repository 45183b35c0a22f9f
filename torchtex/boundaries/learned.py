"""The default detector: cues at three scales, joined by a small network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex.boundaries.detector import BoundaryDetector
from torchtex.boundaries.network import CELL, ORIENTATIONS, SCALES, Network, network_inputs
from torchtex.boundaries.network_training import RATE, initialise, train
from torchtex.boundaries.recipes import BoundaryRecipe
from torchtex.features.filtering import gaussian_blur

NETWORK_REACH = 104


class NetworkDetector(BoundaryDetector):
    cell = CELL

    def __init__(self, recipe: BoundaryRecipe) -> None:
        super().__init__(recipe, ORIENTATIONS)
        self.network = Network(len(recipe.cues))
        self.reach = NETWORK_REACH + 2 ** (SCALES - 1) * max(cue.reach + cue.cue.radius for cue in self.cues)

    def inputs(self, lab: Tensor) -> list[Tensor]:
        return network_inputs(lab, self.cues)

    def respond(self, lab: Tensor) -> tuple[Tensor, None]:
        return gaussian_blur(self.network(self.inputs(lab)).sigmoid_(), 0.7)[:, 0], None

    def fit_model(
        self, labs: Sequence[Tensor], targets: Sequence[Tensor], steps: int, generator: torch.Generator
    ) -> None:
        """A network that has been trained goes on from there, more gently."""
        fresh = not self.network.kernels["logits"].any()
        if fresh:
            initialise(self.network, generator)
        examples = [[*self.inputs(lab), t] for lab, t in zip(labs, targets, strict=True)]
        chromatic = [not cue.texture and "L" not in cue.colour for cue in self.recipe.cues]
        with torch.enable_grad():
            train(self.network, examples, chromatic, steps, generator, RATE if fresh else RATE / 3)
