"""Costs from texton histograms (Haddad, 2007, section 6.1)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._kernels.window import window_histogram, window_score
from torchtex._precision import where_double_works
from torchtex.costs.examples import Example, draw_vectors
from torchtex.costs.scorer import Scorer
from torchtex.histograms.classes import border_histograms, one_histogram, several_histograms
from torchtex.histograms.distances import embed_bins, texton_similarity
from torchtex.histograms.emd import window_emd
from torchtex.recipes import Recipe
from torchtex.textons.dictionary import TextonDictionary
from torchtex.textons.points import as_image

SEVERAL = 4
VECTORS_A_TEXTON = 500
WINDOWS_A_CLASS = 2000


class HistogramScorer(Scorer):
    """The distance from each window's histogram of textons, or of the descriptor's codes, to each class's."""

    models: Tensor
    embedding: Tensor | None  # of the bins, for the quadratic form
    ground: Tensor | None  # the distances between bins, for the earth mover's distance

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__(recipe, channels, classes)
        self.reach = recipe.window if recipe.metric == "emd" else recipe.window // 2
        coded = self.bins and not recipe.pca
        self.dictionary = None if coded else TextonDictionary(recipe.textons, self.depth, recipe.dictionary)
        bins = self.bins if coded else recipe.textons
        count = {"one": 1, "several": SEVERAL, "border": classes}[recipe.histograms]
        self.register_buffer("models", torch.zeros(classes, count, bins))
        self.register_buffer("embedding", torch.eye(bins) if recipe.metric == "quadratic" else None)
        self.register_buffer("ground", 1 - torch.eye(bins) if recipe.metric == "emd" else None)

    @property
    def code_count(self) -> int:
        return self.bins if self.dictionary is None else self.dictionary.bins

    def working_floats(self) -> int:
        return 0 if self.ground is None else self.code_count

    def forward(self, batch: Tensor) -> Tensor:
        return self.distances(self.codes(batch))

    def codes(self, batch: Tensor) -> Tensor:
        return self.describe(batch) if self.dictionary is None else self.dictionary(self.vectors(batch))

    def distances(self, codes: Tensor) -> Tensor:
        if self.ground is not None:
            return window_emd(codes, self.models, self.recipe.window, self.ground)
        return window_score(codes, self.models, self.recipe.window, self.embedding)

    def fit(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        self.fit_textons(examples, generator)
        coded = [Example(self.codes(image), mask) for image, mask in examples]
        self.set_classes(self._class_histograms(coded, generator))
        if self.recipe.label != "nearest":
            self.smooth_by_mean_cost(examples)

    def fit_textons(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        if self.dictionary is not None:
            self.fit_axes(examples, generator)
            # Every class has the same say in the textons, however small it is.
            count = max(VECTORS_A_TEXTON * self.recipe.textons // self.classes, VECTORS_A_TEXTON)
            vectors = draw_vectors(examples, self.vectors, self.classes, count, generator)
            self.set_textons(self.dictionary.fit(as_image(torch.cat(vectors)), seed=generator))

    def set_textons(self, dictionary: TextonDictionary) -> None:
        self.dictionary, centres = dictionary, dictionary.centres
        if self.embedding is not None:
            self.embedding = embed_bins(texton_similarity(centres)).float()
        if self.ground is not None:
            self.ground = (centres[:, None] - centres).norm(dim=2)

    def set_classes(self, histograms: Tensor) -> None:
        """Take `(C, M, K)` histograms as the classes' models. A "border" recipe adds their mixes."""
        if self.recipe.histograms == "border":
            histograms = border_histograms(histograms[:, 0])
        self.models = histograms
        if self.embedding is not None:
            counts, embedding = (where_double_works(part).double() for part in (histograms, self.embedding))
            self.models = (counts @ embedding).float().to(histograms.device)

    def _class_histograms(self, coded: Sequence[Example], generator: torch.Generator) -> Tensor:
        bins = self.code_count
        if self.recipe.histograms == "several":

            def windows(codes: Tensor) -> Tensor:
                return window_histogram(codes, bins, self.recipe.window)

            drawn = draw_vectors(coded, windows, self.classes, WINDOWS_A_CLASS, generator)
            return several_histograms(drawn, SEVERAL, seed=generator)
        members = [torch.cat([codes[0][mask == c] for codes, mask in coded]) for c in range(self.classes)]
        return one_histogram(members, bins)
