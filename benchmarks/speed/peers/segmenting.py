"""Segmenting by scikit-image's multiscale features, with a random forest or with k-means."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from skimage.feature import multiscale_basic_features
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor


class Forest:
    """50 trees of depth 12, on all cores, fitted on up to `pixels` labelled pixels of each image."""

    def __init__(
        self, images: Sequence[Tensor], masks: Sequence[Tensor], sigma_max: int, pixels: int
    ) -> None:
        self.sigma_max = sigma_max
        random = np.random.default_rng(0)
        vectors, labels = [], []
        for image, mask in zip(images, masks, strict=True):
            values = mask.numpy().ravel()
            chosen = random.permutation(np.flatnonzero(values >= 0))[:pixels]
            vectors.append(self.describe(image)[chosen])
            labels.append(values[chosen])
        self.trees = RandomForestClassifier(50, max_depth=12, n_jobs=-1, random_state=0)
        self.trees.fit(np.concatenate(vectors), np.concatenate(labels))

    def describe(self, image: Tensor) -> np.ndarray:
        features = multiscale_basic_features(
            image.numpy(), sigma_min=1, sigma_max=self.sigma_max, channel_axis=0
        )
        return features.reshape(-1, features.shape[-1])

    def __call__(self, image: Tensor) -> np.ndarray:
        return self.trees.predict(self.describe(image)).reshape(image.shape[1:])


def kmeans_peer(image: Tensor, classes: int) -> Tensor:
    features = multiscale_basic_features(image.numpy(), sigma_min=1, sigma_max=8, channel_axis=0)
    rows = gaussian_filter(features, (8, 8, 0)).reshape(image[0].numel(), -1)
    labels = KMeans(classes, random_state=0).fit_predict((rows - rows.mean(0)) / rows.std(0))
    return torch.from_numpy(labels).view(image.shape[1:]).long()
