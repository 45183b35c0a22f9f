"""Costs from a Gaussian mixture per class (Haddad, 2007, section 6.3)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex.costs.examples import Example, draw_vectors
from torchtex.costs.scorer import Scorer
from torchtex.features.filtering import window_mean
from torchtex.recipes import Recipe
from torchtex.textons.mixture import GaussianMixture

VECTORS_A_CLASS = 5000


class MixtureScorer(Scorer):
    """One minus each class's probability, averaged over the window."""

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__(recipe, channels, classes)
        self.reach = recipe.window // 2
        self.mixtures = nn.ModuleList(GaussianMixture(recipe.components, self.depth) for _ in range(classes))

    def forward(self, batch: Tensor) -> Tensor:
        vectors = self.vectors(batch)
        probabilities = torch.stack([mixture(vectors) for mixture in self.mixtures], 1).softmax(1)
        return 1 - window_mean(probabilities, self.recipe.window)

    def fit(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        self.fit_axes(examples, generator)
        vectors = draw_vectors(examples, self.vectors, self.classes, VECTORS_A_CLASS, generator)
        # One floor for all classes, so that a flat class is no infinitely sharp peak.
        floor = 1e-4 * float(torch.cat(vectors).var(0, correction=0).mean()) or 1e-12
        self.mixtures = nn.ModuleList(
            GaussianMixture(self.recipe.components, self.depth).fit(
                points, iterations=20, floor=floor, shrinkage=10, seed=generator
            )
            for points in vectors
        )
        if self.recipe.label != "nearest":
            self.smooth_by_mean_cost(examples)
