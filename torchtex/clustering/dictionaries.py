"""Universal dictionaries: textons fitted once, on many images (Haddad, 2007, section 2.2.1)."""

from collections.abc import Iterable

import torch
from torch import Tensor

from torchtex._checks import check_images
from torchtex.costs.histogram import VECTORS_A_TEXTON, HistogramScorer
from torchtex.recipes import Recipe, find_recipe
from torchtex.textons.dictionary import TextonDictionary
from torchtex.textons.pca import PCA
from torchtex.textons.points import as_generator, as_image


class ReducedDictionary(TextonDictionary):
    """Textons among the `components` principal components of vectors with `features` values."""

    def __init__(self, textons: int, features: int, components: int, method: str = "kmeans") -> None:
        super().__init__(textons, components, method)
        self.pca = PCA(components, features)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.pca(features))


def fit_dictionary(images: Iterable[Tensor], *, recipe: str | Recipe, seed: int = 0) -> TextonDictionary:
    """Textons for `cluster` with this recipe, from a stream of `(C, H, W)` images. Each has the same say."""
    recipe, generator = find_recipe(recipe), as_generator(seed)
    scorer, channels, drawn = None, None, []
    for index, image in enumerate(images):
        check_images(image, f"images[{index}]", channels=channels, axes="C, H, W")
        if scorer is None:
            scorer, channels = texton_scorer(recipe, len(image)).to(image.device), len(image)
        vectors = scorer.whole_vectors(image.detach().float()[None])[0].flatten(1).T
        vectors = vectors[
            torch.randint(len(vectors), (VECTORS_A_TEXTON * recipe.textons // 8,), generator=generator)
        ]
        drawn.append(vectors[vectors.isfinite().all(1)])
    if scorer is None:
        raise ValueError("images must not be empty, got []")
    points = torch.cat(drawn)
    if not recipe.pca:
        return TextonDictionary(recipe.textons, scorer.depth, recipe.dictionary).fit(
            as_image(points), seed=generator
        )
    dictionary = ReducedDictionary(recipe.textons, points.shape[1], recipe.pca, recipe.dictionary)
    return dictionary.fit(dictionary.pca.fit(points)(as_image(points)), seed=generator)


def texton_scorer(
    recipe: Recipe, channels: int, dictionary: TextonDictionary | None = None
) -> HistogramScorer:
    """The scorer of a recipe that has textons, with `dictionary` in place of its own."""
    if recipe.score != "histogram" or (scorer := HistogramScorer(recipe, channels, 1)).dictionary is None:
        raise ValueError(f"a dictionary needs a recipe with textons, such as haddad-natural-L6; got {recipe}")
    if dictionary is not None:
        if not isinstance(dictionary, TextonDictionary):
            raise TypeError(f"dictionary must be a TextonDictionary, got {type(dictionary).__name__}")
        depth = len(
            dictionary.pca.mean if isinstance(dictionary, ReducedDictionary) else dictionary.centres[0]
        )
        if depth != scorer.described_depth:
            raise ValueError(
                f"dictionary takes {depth} values a pixel, but the recipe gives {scorer.described_depth}"
            )
        scorer.pca = None
        scorer.set_textons(dictionary)
    return scorer
