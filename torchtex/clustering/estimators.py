"""The papers' scores, with classes estimated from one image's own labels."""

import math
from typing import Protocol

import torch
from torch import Tensor

from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.scorer import Scorer
from torchtex.histograms.local import local_histogram
from torchtex.labelling.clusters import fuzzy_cmeans, square_error_clusters
from torchtex.labelling.regions import renumber
from torchtex.labelling.split_merge import split_and_merge
from torchtex.textons.assignment import assign_textons
from torchtex.textons.mixture import GaussianMixture

SAMPLES = 8000
MIXTURE_COUNTS = range(2, 6)  # that Blobworld tries


class Estimator(Protocol):
    def first_labels(self, classes: int | None) -> Tensor:
        """Labels `(H, W)` from clustering alone."""

    def costs(self, labels: Tensor) -> Tensor:
        """The costs `(1, K, H, W)` of the classes that these labels, numbered without gaps, show."""


class Histograms:
    """A class is a histogram of textons (Haddad, 2007, section 6.1)."""

    def __init__(self, image: Tensor, scorer: HistogramScorer, generator: torch.Generator) -> None:
        self.scorer, self.generator, self.codes = scorer, generator, scorer.codes(image)

    def first_labels(self, classes: int | None) -> Tensor:
        """k-means on the windows' histograms, in a space where the recipe's metric is nearly Euclidean."""
        windows = _sample(
            local_histogram(self.codes, self.scorer.code_count, self.scorer.recipe.window), self.generator
        )
        embedding = self.scorer.embedding
        points = windows.sqrt() if embedding is None else windows @ embedding
        centres = square_error_clusters(points, classes, seed=self.generator)
        members = renumber(torch.cdist(points, centres).min(1).indices)
        return self._costs(_class_means(windows, members))[0].min(0).indices

    def costs(self, labels: Tensor) -> Tensor:
        bins, classes = self.scorer.code_count, int(labels.max()) + 1
        counts = (labels * bins + self.codes).flatten().bincount(minlength=classes * bins).view(classes, bins)
        return self._costs(counts / counts.sum(1, keepdim=True))

    def _costs(self, histograms: Tensor) -> Tensor:
        self.scorer.set_classes(histograms.float()[:, None])
        return self.scorer.distances(self.codes)


class Centres:
    """A class is a point among standardised vectors (Chang, Bowyer and Sivagurunath, 1999)."""

    def __init__(self, image: Tensor, scorer: Scorer, generator: torch.Generator) -> None:
        self.recipe, self.generator, vectors = scorer.recipe, generator, scorer.vectors(image)
        # A co-occurrence window that the edge clips can hold no pair, and is NaN.
        vectors = vectors.where(vectors.isfinite(), vectors.nanmean((2, 3), keepdim=True).nan_to_num())
        if self.recipe.position:
            axes = (torch.arange(side).to(vectors) for side in vectors.shape[2:])
            vectors = torch.cat([vectors, torch.stack(torch.meshgrid(*axes, indexing="ij"))[None]], 1)
        spread, mean = torch.std_mean(vectors, (2, 3), correction=0, keepdim=True)
        rounding = 1e-5 * (mean.abs() + image.abs().max())
        self.vectors = (vectors - mean) / spread.where(spread > rounding, math.inf)

    def first_labels(self, classes: int | None) -> Tensor:
        if self.recipe.label == "split-merge":
            return split_and_merge(self.vectors[0], self.recipe.threshold, classes)
        find = fuzzy_cmeans if self.recipe.label == "fuzzy" else square_error_clusters
        return assign_textons(
            self.vectors, find(_sample(self.vectors, self.generator), classes, seed=self.generator)
        )[0]

    def costs(self, labels: Tensor) -> Tensor:
        rows = self.vectors[0].flatten(1).T
        return torch.cdist(_class_means(rows, labels.flatten()), rows).view(1, -1, *labels.shape)


class Gaussians(Centres):
    """A class is one Gaussian of a mixture, as in Blobworld (Carson et al., 2002)."""

    def first_labels(self, classes: int | None) -> Tensor:
        """EM. With no count, the one of minimum description length wins."""
        points = _sample(self.vectors, self.generator)
        count, depth = points.shape

        def length(mixture: GaussianMixture) -> float:
            parameters = len(mixture.means) * (1 + depth + depth * (depth + 1) / 2) - 1
            return parameters / 2 * math.log(count) - float(mixture(points.T[None, :, None]).sum())

        tried = [self._mixture(points, k) for k in (MIXTURE_COUNTS if classes is None else [classes])]
        return min(tried, key=length).likeliest(self.vectors)[0]

    def costs(self, labels: Tensor) -> Tensor:
        rows, flat = self.vectors[0].flatten(1).T, labels.flatten()
        groups = (rows[flat == label] for label in range(int(flat.max()) + 1))
        scores = [self._mixture(group[:: 1 + len(group) // SAMPLES], 1)(self.vectors) for group in groups]
        return 1 - torch.stack(scores, 1).softmax(1)

    def _mixture(self, points: Tensor, components: int) -> GaussianMixture:
        return GaussianMixture(components, points.shape[1]).fit(points, floor=1e-2, seed=self.generator)


def _sample(maps: Tensor, generator: torch.Generator) -> Tensor:
    """The `(N, D)` vectors of some pixels of `(1, D, H, W)`."""
    rows = maps[0].flatten(1).T
    return rows if len(rows) <= SAMPLES else rows[torch.randint(len(rows), (SAMPLES,), generator=generator)]


def _class_means(rows: Tensor, labels: Tensor) -> Tensor:
    sizes = labels.bincount()
    sums = rows.new_zeros(len(sizes), rows.shape[1], dtype=torch.float64).index_add_(0, labels, rows.double())
    return (sums / sizes[:, None]).to(rows.dtype)
