"""Texton dictionaries (Leung and Malik, 2001; Haddad, 2007, section 2.2.1)."""

import math
from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn

from torchtex._checks import check_choice, check_images, check_integer
from torchtex.textons.assignment import assign_textons
from torchtex.textons.kmeans import kmeans
from torchtex.textons.mixture import GaussianMixture
from torchtex.textons.points import Seed, as_generator

MOST_TEXTONS = 4096
METHODS = ("kmeans", "mixture")


class TextonDictionary(nn.Module):
    """Maps vectors `(B, D, H, W)` to texton codes `(B, H, W)`.

    A texton is a k-means centre or, with `method="mixture"`, a component of a diagonal Gaussian mixture.
    """

    centres: Tensor

    def __init__(self, textons: int, features: int, method: str = "kmeans") -> None:
        super().__init__()
        check_integer(textons, "textons", 1, MOST_TEXTONS)
        check_integer(features, "features")
        check_choice(method, "method", METHODS)
        self.bins = textons
        self.register_buffer("centres", torch.zeros(textons, features))
        self.mixture = GaussianMixture(textons, features) if method == "mixture" else None

    def fit(self, batches: Tensor | Iterable[Tensor], *, pixels: int | None = None, seed: Seed = 0) -> Self:
        """Fit one batch `(B, D, H, W)`, or a stream of any length for a universal dictionary.

        Only a uniform sample of `pixels` vectors is kept, by default 500 a texton. NaN pixels are left out.
        """
        generator = as_generator(seed)
        pixels = 500 * self.bins if pixels is None else pixels
        check_integer(pixels, "pixels")
        stream = [batches] if isinstance(batches, Tensor) else batches
        points = _uniform_sample(stream, self.centres.shape[1], pixels, generator)
        if self.mixture is None:
            self.centres = kmeans(points, self.bins, iterations=50, seed=generator)
        else:
            self.centres = self.mixture.fit(
                points, iterations=20, shrinkage=math.inf, seed=generator
            ).means.clone()
        return self

    def forward(self, features: Tensor) -> Tensor:
        if self.mixture is None:
            return assign_textons(features, self.centres)
        return self.mixture.likeliest(features)


def _uniform_sample(batches: Iterable[Tensor], depth: int, pixels: int, generator: torch.Generator) -> Tensor:
    """Every pixel draws a lot, and the lowest lots so far are kept."""
    points, lots = None, torch.empty(0, dtype=torch.float64)
    for batch in batches:
        check_images(batch, "each batch", channels=depth, axes="B, D, H, W")
        drawn = torch.rand(batch[:, 0].shape, generator=generator, dtype=torch.float64)
        bar = lots.max() if len(lots) == pixels else 1
        where = ((drawn < bar) & batch.sum(1).isfinite().cpu()).nonzero()
        where = where[
            drawn[tuple(where.T)].topk(min(pixels, len(where)), largest=False, sorted=False).indices
        ]
        found = batch.detach().movedim(1, -1)[tuple(where.T)]
        points = found if points is None else torch.cat([points, found])
        lots, kept = torch.cat([lots, drawn[tuple(where.T)]]).topk(min(pixels, len(points)), largest=False)
        points = points[kept]
    if points is None or not len(points):
        raise ValueError("batches must hold at least one finite pixel, got none")
    return points
