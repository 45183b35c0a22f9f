"""Costs to labels."""

from functools import partial
from typing import Any

import numpy as np
import torch
from maxflow import fastmin
from torch import Tensor

import torchtex
from benchmarks.speed import inputs
from benchmarks.speed.agreement import as_good
from benchmarks.speed.inputs import array
from benchmarks.speed.table import CLASSES, ONE_SIZE, TO_2048, Case, Contest, Peer, in_pytorch, operator


def costs_and_weight(at: Case, classes: int, recipe: str = "default") -> tuple[Tensor, float]:
    """Each pixel's lowest cost is zero: a constant in the energy would flatter the ratios."""
    model = inputs.model(classes, recipe, at.device)
    costs = model.costs(inputs.mosaic(at, classes))
    return costs - costs.amin(1, keepdim=True), model.smoothing


@operator("alpha_expansion", sizes=TO_2048, vary={"classes": CLASSES, "recipe": ("haddad-brodatz-L4",)})
def alpha_expansion(at: Case, classes: int = 5, recipe: str = "default") -> Contest:
    """`fastmin` runs to convergence. The loss is the logarithm of the energy."""
    costs, weight = costs_and_weight(at, classes, recipe)
    unary = array(costs[0].movedim(0, 2).double().contiguous())

    def loss(labels: Any) -> Tensor:
        return torchtex.potts_energy(costs, torch.as_tensor(labels).long().view(1, *at.size), weight).log()

    peer = Peer(partial(fastmin.aexpansion_grid, unary, weight * (1 - np.eye(classes))))
    return Contest(partial(torchtex.alpha_expansion, costs, weight), {"fastmin": peer}, as_good(loss, 0.01))


@operator("alpha_expansion, 8-connected")
def diagonal_expansion(at: Case) -> Contest:
    return Contest(partial(torchtex.alpha_expansion, *costs_and_weight(at, 5), connectivity=8))


@operator("relax", sizes=TO_2048, vary={"classes": CLASSES})
def relax(at: Case, classes: int = 5) -> Contest:
    return Contest(partial(torchtex.relax, *costs_and_weight(at, classes)))


@operator("potts_energy", sizes=TO_2048)
def potts_energy(at: Case) -> Contest:
    (costs, weight), labels = costs_and_weight(at, 5), inputs.labels(at, 5)

    def plain(costs: Tensor, labels: Tensor) -> Tensor:
        edges = (labels[:, 1:] != labels[:, :-1]).sum() + (labels[..., 1:] != labels[..., :-1]).sum()
        return costs.gather(1, labels[:, None]).sum(dtype=torch.float64) + weight * edges

    peers = in_pytorch(plain, costs, labels, compiled=False)
    return Contest(partial(torchtex.potts_energy, costs, labels, weight), peers)


@operator("edge_cut")
def edge_cut(at: Case) -> Contest:
    down, across = torch.gradient(inputs.mosaic(at, 5)[0, 0])
    return Contest(partial(torchtex.edge_cut, inputs.truth(at, 5)[0], torch.stack([across, down]).abs(), 15))


@operator("connected_regions")
def connected_regions(at: Case) -> Contest:
    return Contest(partial(torchtex.connected_regions, inputs.labels(at, 5)[0]))


@operator("refine_by_colour")
def refine_by_colour(at: Case) -> Contest:
    return Contest(partial(torchtex.refine_by_colour, inputs.labels(at, 5)[0], inputs.colour(at)[0]))


@operator("split_and_merge")
def split_and_merge(at: Case) -> Contest:
    energies = torchtex.Laws(3).to(at.device)(inputs.mosaic(at, 5))[0]
    return Contest(partial(torchtex.split_and_merge, energies / energies.mean((1, 2), keepdim=True), 1.0))


for name in "fuzzy_cmeans", "square_error_clusters":

    @operator(name)
    def clusters(at: Case, name: str = name) -> Contest:
        return Contest(partial(getattr(torchtex, name), inputs.points(at), 5))


for name in "xie_beni", "modified_hubert":

    @operator(name, sizes=ONE_SIZE)
    def index(at: Case, name: str = name) -> Contest:
        points = inputs.points(at)[:1000]
        return Contest(partial(getattr(torchtex, name), points, torchtex.kmeans(points, 5)))
