"""Log-densities of full-covariance Gaussians."""

from functools import reduce

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive


def reference(features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor) -> Tensor:
    """For each of C groups, the best `offset - |whitening (x - mean)|² / 2` among its M Gaussians.

    `features` is `(B, D, H, W)`, `means` `(C, M, D)`, `whitening` `(C, M, D, D)` and lower triangular,
    and `offsets` `(C, M)`. The result is `(B, C, H, W)`.
    """
    vectors = features.movedim(1, -1)

    def score(c: int, m: int) -> Tensor:
        return offsets[c, m] - ((vectors - means[c, m]) @ whitening[c, m].T).square().sum(-1) / 2

    groups, members = offsets.shape
    return torch.stack(
        [reduce(torch.maximum, (score(c, m) for m in range(members))) for c in range(groups)], 1
    )


def empty_scores(features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor) -> Tensor:
    return features.new_empty((features.shape[0], means.shape[0], *features.shape[2:]))


gaussian_score = primitive("gaussian_score", reference, empty_scores)
