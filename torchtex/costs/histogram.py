"""Costs from texton histograms (Haddad, 2007, section 6.1)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._kernels.window import window_histogram, window_score
from torchtex.costs.examples import Example, draw_vectors
from torchtex.costs.scorer import Scorer
from torchtex.histograms.classes import border_histograms, one_histogram, several_histograms
from torchtex.histograms.distances import embed_bins, texton_similarity
from torchtex.recipes import Recipe
from torchtex.textons.dictionary import TextonDictionary
from torchtex.textons.points import as_image

SEVERAL = 4
VECTORS_A_TEXTON = 500
WINDOWS_A_CLASS = 2000


class HistogramScorer(Scorer):
    """The distance from each window's histogram of textons, or of the descriptor's codes, to each class's."""

    models: Tensor
    embedding: Tensor | None

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__(recipe, channels, classes)
        self.reach = recipe.window // 2
        self.dictionary = (
            None if self.bins else TextonDictionary(recipe.textons, self.depth, recipe.dictionary)
        )
        bins = self.bins or recipe.textons
        count = {"one": 1, "several": SEVERAL, "border": classes}[recipe.histograms]
        self.register_buffer("models", torch.zeros(classes, count, bins))
        self.register_buffer("embedding", torch.eye(bins) if recipe.metric == "quadratic" else None)

    def forward(self, batch: Tensor) -> Tensor:
        return window_score(self.codes(batch), self.models, self.recipe.window, self.embedding)

    def codes(self, batch: Tensor) -> Tensor:
        described = self.descriptor(batch)
        return described if self.dictionary is None else self.dictionary(described)

    def fit(self, examples: Sequence[Example], generator: torch.Generator, *, samples: bool) -> None:
        if self.dictionary is not None:
            # Every class has the same say in the textons, however small it is.
            count = max(VECTORS_A_TEXTON * self.recipe.textons // self.classes, VECTORS_A_TEXTON)
            vectors = draw_vectors(examples, self.descriptor, self.classes, count, generator)
            self.dictionary.fit(as_image(torch.cat(vectors)), seed=generator)
        coded = [Example(self.codes(image), mask) for image, mask in examples]
        self.models = self._class_histograms(coded, generator)
        if self.embedding is not None and self.dictionary is not None:
            embedding = embed_bins(texton_similarity(self.dictionary.centres))
            self.models, self.embedding = (self.models.double() @ embedding).float(), embedding.float()
        if self.recipe.label == "expansion":
            self.smooth_by_mean_cost(examples)

    def _class_histograms(self, coded: Sequence[Example], generator: torch.Generator) -> Tensor:
        bins = self.models.shape[2]
        if self.recipe.histograms == "several":

            def windows(codes: Tensor) -> Tensor:
                return window_histogram(codes, bins, self.recipe.window)

            drawn = draw_vectors(coded, windows, self.classes, WINDOWS_A_CLASS, generator)
            return several_histograms(drawn, SEVERAL, seed=generator)
        members = [torch.cat([codes[0][mask == c] for codes, mask in coded]) for c in range(self.classes)]
        whole = one_histogram(members, bins)
        return whole if self.recipe.histograms == "one" else border_histograms(whole[:, 0])
