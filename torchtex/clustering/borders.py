"""From cells to pixels: each class learns its patches, then competes for pixels."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from torchtex.costs.context.patches import DEAREST, ClassMixtures
from torchtex.costs.scorer import enlarged
from torchtex.features.filtering import window_mean
from torchtex.labelling.cells import label_cells

COMPONENTS, PATCHES_A_CLASS, ITERATIONS = 2, 2000, 3
INSIDE = 0.95  # patches beside a border may lie across it, so they teach nothing
CELL_SHARE, SMOOTHING = 0.2, 3.0  # the part of the costs that comes from the cells, and the Potts weight
REACH = 2  # cells that a border moves freely


def place_borders(bands: Tensor, cells: Tensor, cell_costs: Tensor, generator: torch.Generator) -> Tensor:
    """Bands `(1, C, H, W)`, and the labels `(h, w)` and costs `(K, h, w)` of cells, to labels `(H, W)`."""
    side, classes = bands.shape[2] // len(cells), len(cell_costs)
    members = (cells == torch.arange(classes, device=cells.device)[:, None, None]).float()[None]
    far = window_mean(members, 2 * REACH + 1) < 1e-3
    costs, shares = (
        interpolate(maps, scale_factor=side // 2, mode="bilinear")
        for maps in (CELL_SHARE * cell_costs + DEAREST * far, members)
    )
    inside = shares[0].flatten(1) > INSIDE * shares[0].flatten(1).amax(1, keepdim=True)
    for coarse in False, True:
        mixtures = ClassMixtures(bands.shape[1], classes, COMPONENTS, coarse=coarse).to(bands.device)
        costs -= (1 - CELL_SHARE) / 2 * _patch_scores(mixtures, bands, inside, generator)
    labels, blocky = label_cells(costs, 2, SMOOTHING, 8, "relaxation")[0], enlarged(cells, side)
    lost = labels.flatten().bincount(minlength=classes) == 0
    return blocky.where(lost[blocky], labels) if lost.any() else labels


def _patch_scores(
    mixtures: ClassMixtures, bands: Tensor, inside: Tensor, generator: torch.Generator
) -> Tensor:
    patches = mixtures.patches(bands)
    for label, mask in enumerate(inside):
        places = mask.nonzero()[:, 0]
        drawn = torch.randperm(len(places), generator=generator)[:PATCHES_A_CLASS].to(places.device)
        points = patches[0].flatten(1).index_select(1, places[drawn]).T
        mixtures.fit_class(label, points, len(points), ITERATIONS, generator)
    return mixtures.score(patches)
