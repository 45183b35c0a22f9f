"""Labelling and re-estimating the classes, in turn."""

import math

import torch
from torch import Tensor

from torchtex.clustering.estimators import Estimator
from torchtex.labelling.expansion import alpha_expansion
from torchtex.labelling.regions import renumber
from torchtex.labelling.relaxation import relax

ROUNDS, CYCLES = 5, 2


def reassign(estimator: Estimator, labels: Tensor, smoothing: float = 0) -> Tensor:
    """Give each pixel its cheapest class, as k-means does, or relax the costs with this Potts weight."""
    for _ in range(ROUNDS):
        labels = renumber(relax(estimator.costs(labels), smoothing, connectivity=4)[0])
    return labels


def expand(estimator: Estimator, labels: Tensor) -> Tensor:
    """Expansion moves, with the classes re-estimated after each (Zabih and Kolmogorov, 2004)."""
    weight = mean_cost(estimator, labels)
    for _ in range(CYCLES):
        for alpha in reversed(range(int(labels.max()) + 1)):
            costs = estimator.costs(labels)
            names = torch.arange(costs.shape[1], device=costs.device)[:, None, None]
            costs = costs.where((names == labels) | (names == alpha), math.inf)
            labels = renumber(alpha_expansion(costs, weight, initial=labels[None])[0])
    return labels


def mean_cost(estimator: Estimator, labels: Tensor) -> float:
    """The thesis's Potts weight."""
    return max(float(estimator.costs(labels).mean()), 0)
