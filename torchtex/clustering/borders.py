"""From cells to pixels: each class learns its patches, then competes for pixels."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from torchtex._kernels.filter import reflect
from torchtex._kernels.gaussian import gaussian_score
from torchtex.features.filtering import window_mean
from torchtex.features.pyramid import halve
from torchtex.labelling.cells import label_cells
from torchtex.textons.mixture import GaussianMixture

COMPONENTS, PATCHES_A_CLASS = 2, 2000
SURPRISE = 4.0  # the most that a patch can cost
CELL_SHARE, SMOOTHING = 0.2, 3.0  # the part of the costs that comes from the cells, and the Potts weight
REACH = 2  # cells that a border moves freely


def place_borders(bands: Tensor, cells: Tensor, cell_costs: Tensor, generator: torch.Generator) -> Tensor:
    """Bands `(1, C, H, W)`, and the labels `(h, w)` and costs `(K, h, w)` of cells, to labels `(H, W)`."""
    side, classes = bands.shape[2] // len(cells), len(cell_costs)
    members = (cells == torch.arange(classes, device=cells.device)[:, None, None]).float()[None]
    far = window_mean(members, 2 * REACH + 1) < 1e-3
    costs, shares = (
        interpolate(maps, scale_factor=side // 2, mode="bilinear")
        for maps in (CELL_SHARE * cell_costs + SURPRISE * far, members)
    )
    # Patches beside a border may lie across it, so they teach nothing.
    inside = shares[0].flatten(1) > 0.95 * shares[0].flatten(1).amax(1, keepdim=True)
    for patches in _patches(bands):
        costs += (1 - CELL_SHARE) / 2 * _patch_costs(patches, inside, generator)
    labels, blocky = label_cells(costs, 2, SMOOTHING, 8)[0], enlarged(cells, side)
    lost = labels.flatten().bincount(minlength=classes) == 0
    return blocky.where(lost[blocky], labels) if lost.any() else labels


def enlarged(labels: Tensor, factor: int) -> Tensor:
    height, width = labels.shape
    return labels[:, None, :, None].expand(-1, factor, -1, factor).reshape(height * factor, width * factor)


def _patches(bands: Tensor) -> list[Tensor]:
    """Vectors `(1, D, H / 2, W / 2)` at two scales: a patch of the first band, and the others' values."""
    half = halve(bands)
    fine = reflect(bands[:, :1], 2, 2, 2, 2).unfold(2, 6, 2).unfold(3, 6, 2)
    coarse = reflect(half[:, :1], 2, 2, 2, 2).unfold(2, 5, 1).unfold(3, 5, 1)
    return [
        torch.cat([patches.permute(0, 1, 4, 5, 2, 3).flatten(1, 3), others[:, 1:]], 1)
        for patches, others in ((fine, avg_pool2d(bands, 2)), (coarse, half))
    ]


def _patch_costs(patches: Tensor, inside: Tensor, generator: torch.Generator) -> Tensor:
    mixtures = []
    for mask in inside:
        places = mask.nonzero()[:, 0]
        drawn = torch.randperm(len(places), generator=generator)[:PATCHES_A_CLASS].to(places.device)
        mixture = GaussianMixture(COMPONENTS, patches.shape[1])
        points = patches[0].flatten(1).index_select(1, places[drawn]).T
        mixtures.append(mixture.fit(points, iterations=3, floor=1e-3, shrinkage=10, seed=generator))
    parts = zip(*((mixture.means, mixture.whitening, mixture.peaks) for mixture in mixtures), strict=True)
    scores = gaussian_score(patches, *map(torch.stack, parts))
    return (-(scores - scores.amax(1, keepdim=True)).clamp_(min=-30).log_softmax(1)).clamp_(max=SURPRISE)
