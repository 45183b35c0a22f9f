"""Projections of cells' statistics `(D, h, w)` in which textures lie apart, in units of their own noise."""

import math

import torch
from torch import Tensor

from torchtex.features.filtering import gaussian_blur

SLOW_AXES = 10
BLUR, LAG = 0.9, 3  # in cells
SHRINKAGE = 0.4
STEADY, STEADY_GAIN = 0.1, 20.0  # the usual step in a smooth image's colour, and that colour's weight
DEAREST = 3.0  # the most that a cell can cost


def blurred(maps: Tensor) -> Tensor:
    return gaussian_blur(maps[None], BLUR)[0]


def slow_features(statistics: Tensor, smooth: Tensor) -> Tensor:
    """What varies most across the image and least nearby: slow features (Wiskott and Sejnowski, 2002)."""
    steps = [smooth[:, LAG:, ::2] - smooth[:, :-LAG, ::2], smooth[:, ::2, LAG:] - smooth[:, ::2, :-LAG]]
    whitening = _whitening(torch.cat([step.flatten(1) for step in steps], 1) / math.sqrt(2))
    signal = smooth.flatten(1)
    axes = torch.linalg.eigh(whitening @ (signal @ signal.T).double() @ whitening.T).eigenvectors
    return torch.tensordot((axes[:, -SLOW_AXES:].T @ whitening).float(), statistics, 1)


def steady_colours(colours: Tensor) -> Tensor:
    """Further axes for an image of smooth regions, and none for any other.

    There, borders are all that varies nearby, so slow features would take colour for noise.
    """
    steps = [colours[:, LAG:] - colours[:, :-LAG], colours[:, :, LAG:] - colours[:, :, :-LAG]]
    usual = torch.cat([step.flatten(1) for step in steps], 1).norm(dim=0).median()
    return STEADY_GAIN * colours if usual < STEADY else colours[:0]


def discriminants(statistics: Tensor, smooth: Tensor, labels: Tensor) -> Tensor:
    """Fisher's discriminants of these classes."""
    sums, sizes = class_sums(smooth, labels)
    means = sums.T / sizes
    whitening = _whitening(smooth.flatten(1) - means[:, labels.flatten()])
    axes = torch.linalg.svd(whitening @ (means * sizes.sqrt()).double(), full_matrices=False).U
    return torch.tensordot((axes[:, : max(len(sizes) - 1, 1)].T @ whitening).float(), statistics, 1)


def class_costs(embedding: Tensor, labels: Tensor) -> Tensor:
    """Minus the log-posterior `(K, h, w)` of each class, as round Gaussians of one width."""
    sums, sizes = class_sums(embedding, labels)
    means = sums / sizes[:, None]
    variance = (embedding - means.T[:, labels]).square().mean() + 1e-3
    scores = torch.tensordot(means, embedding, 1) - means.square().sum(1)[:, None, None] / 2
    # The floor changes no result, and keeps slow denormal numbers out of the exponential.
    scores = ((scores - scores.amax(0)) / variance).clamp_(min=-30)
    return (-scores.log_softmax(0)).clamp_(max=DEAREST)


def class_sums(maps: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's sum `(K, D)` of the maps, and its size `(K,)`."""
    members = (labels.flatten() == torch.arange(int(labels.max()) + 1, device=labels.device)[:, None]).to(
        maps
    )
    return members @ maps.flatten(1).T, members.sum(1)


def _whitening(noise: Tensor) -> Tensor:
    """The matrix that whitens `(D, N)` noise. Its covariance is drawn towards the diagonal, as N is small."""
    covariance = (noise @ noise.T).double() / noise.shape[1]
    factor = torch.linalg.cholesky(covariance.lerp((covariance.diagonal() + 1e-4).diag(), SHRINKAGE))
    return torch.linalg.solve_triangular(factor, torch.eye(len(noise)).to(factor), upper=False)
