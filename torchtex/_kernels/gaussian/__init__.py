"""Log-densities of full-covariance Gaussians."""

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive


def reference(features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor) -> Tensor:
    """For each of C groups, the best `offset - |whitening (x - mean)|² / 2` among its M Gaussians.

    `features` is `(B, D, H, W)`, `means` `(C, M, D)`, `whitening` `(C, M, D, D)` and lower triangular,
    and `offsets` `(C, M)`. The result is `(B, C, H, W)`.
    """
    scores = empty_scores(features, means, whitening, offsets).fill_(-torch.inf)
    for c in range(means.shape[0]):
        for m in range(means.shape[1]):
            white = (features.movedim(1, -1) - means[c, m]) @ whitening[c, m].T
            scores[:, c] = torch.maximum(scores[:, c], offsets[c, m] - white.square().sum(-1) / 2)
    return scores


def empty_scores(features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor) -> Tensor:
    return features.new_empty((features.shape[0], means.shape[0], *features.shape[2:]))


gaussian_score = primitive("gaussian_score", reference, empty_scores)
