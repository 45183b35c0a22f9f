"""Tables of texture as a step of a scikit-learn pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._arrays import Array, image_tensor
from torchtex._checks import check_choice
from torchtex.features.registry import make_descriptor
from torchtex.tables.measures import DEFAULT_FEATURES, Features, listed, split_feature
from torchtex.tables.table import texture_table
from torchtex.textons.dictionary import TextonDictionary

TEXTON_DEFAULTS = {"descriptor": "mr8", "textons": 32, "seed": 0}
TEXTON_IMAGES = 500  # more only take longer: a dictionary keeps a few hundred pixels a texton

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted
except ImportError:  # every public name loads without the extras

    class BaseEstimator:  # type: ignore[no-redef]
        def __new__(cls, *_: Any, **__: Any) -> Self:
            raise ImportError("TextureFeatures needs scikit-learn: pip install 'torchtex[sklearn]'")

    class TransformerMixin:  # type: ignore[no-redef]
        pass


class TextureFeatures(TransformerMixin, BaseEstimator):
    """`texture_table` as a scikit-learn transformer, from N images to an array `(N, columns)`.

    `X` is a list of images of any sizes, or an array `(N, H, W)`, `(N, C, H, W)` or `(N, C, D, H, W)`.
    `features` may also hold "textons", or `{"name": "textons", "descriptor": "mr8", "textons": 32}`,
    whose dictionary `fit` learns. `device` is where to compute, by default where the images are.
    """

    def __init__(
        self,
        features: Features = DEFAULT_FEATURES,
        *,
        levels: int = 32,
        distances: Sequence[int] = (1,),
        value_range: Sequence[float] | None = None,
        spacing: Sequence[float] | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.features, self.levels, self.distances = features, levels, distances
        self.value_range, self.spacing, self.device = value_range, spacing, device

    def fit(self, X: Any, y: Any = None) -> Self:
        images = _images(X)
        self.features_ = [self._fitted(feature, images) for feature in listed(self.features)]
        self.columns_ = list(self._table(images[:1]))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "columns_")
        table = self._table(_images(X))
        if list(table) != self.columns_:
            counts = f"{len(table)} columns, where they gave {len(self.columns_)}"
            raise ValueError(f"X must have the bands and axes of the images given to fit; it gives {counts}")
        return np.array(list(table.values())).T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "columns_")
        return np.array(self.columns_, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, images: list[Array]) -> dict[str, np.ndarray]:
        table = texture_table(
            images,
            features=self.features_,
            levels=self.levels,
            distances=self.distances,
            value_range=self.value_range,
            spacing=self.spacing,
            device=self.device,
        )
        del table["image"], table["label"]
        return table

    @torch.no_grad()
    def _fitted(self, feature: Any, images: list[Array]) -> Any:
        prefix, choice = split_feature(feature)
        arguments = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
        if arguments.pop("name", None) != "textons":
            return feature
        for argument in arguments:
            check_choice(argument, "each argument of textons", TEXTON_DEFAULTS)
        given: Any = TEXTON_DEFAULTS | arguments
        descriptor = make_descriptor(given["descriptor"])
        depth = descriptor(next(self._slices(images))).shape[1]
        dictionary = TextonDictionary(given["textons"], depth)
        dictionary.fit(map(descriptor, self._slices(images)), seed=given["seed"])
        return prefix or "textons", nn.Sequential(descriptor, dictionary)

    def _slices(self, images: list[Array]) -> Iterator[Tensor]:
        """Batches of one slice, on the host, from images spread over the list."""
        for index in np.linspace(0, len(images) - 1, min(len(images), TEXTON_IMAGES), dtype=int):
            image = images[index]
            if np.ndim(image) > 3 or (self.spacing is not None and len(self.spacing) == 3):
                yield from image_tensor(image, f"X[{index}]", "C, D, H, W").cpu().transpose(0, 1).split(1)
            else:
                yield image_tensor(image, f"X[{index}]").cpu()[None]


def _images(X: Any) -> list[Array]:
    if isinstance(X, (Tensor, np.ndarray)) and X.ndim < 3 and X.dtype != object:
        raise ValueError(f"X must be a list of images or have shape (N, H, W) or (N, C, H, W), got {X.shape}")
    if not (images := list(X)):
        raise ValueError("X must hold at least one image, got none")
    return images
