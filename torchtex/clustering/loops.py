"""Labelling and re-estimating the classes, in turn."""

import math

import torch
from torch import Tensor

from torchtex.clustering.estimators import Estimator
from torchtex.labelling.expansion import alpha_expansion
from torchtex.labelling.regions import renumber

ROUNDS, CYCLES = 5, 2


def reassign(estimator: Estimator, labels: Tensor) -> Tensor:
    """Give each pixel its cheapest class, as k-means does."""
    for _ in range(ROUNDS):
        labels = renumber(estimator.costs(labels)[0].min(0).indices)
    return labels


def expand(estimator: Estimator, labels: Tensor) -> Tensor:
    """Expansion moves, with the classes re-estimated after each (Zabih and Kolmogorov, 2004)."""
    weight = max(float(estimator.costs(labels).mean()), 0)
    for _ in range(CYCLES):
        for alpha in reversed(range(int(labels.max()) + 1)):
            costs = estimator.costs(labels)
            names = torch.arange(costs.shape[1], device=costs.device)[:, None, None]
            costs = costs.where((names == labels) | (names == alpha), math.inf)
            labels = renumber(alpha_expansion(costs, weight, initial=labels[None])[0])
    return labels
