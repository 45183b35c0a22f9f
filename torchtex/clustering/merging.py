"""Classes for cells: cut them into too many regions, then merge the pair that differs least, in turn."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torchtex.clustering.cells import Cells
from torchtex.clustering.embedding import (
    blurred,
    class_costs,
    class_sums,
    discriminants,
    slow_features,
    steady_colours,
)
from torchtex.labelling.regions import renumber
from torchtex.labelling.relaxation import relax
from torchtex.textons.assignment import assign_textons
from torchtex.textons.kmeans import kmeans

REGIONS = 32  # to start from
SMOOTHING = 0.9  # the Potts weight between cells
CLEAR = 2.0  # a Fisher ratio at which two regions hardly overlap
STEP, STEP_WEIGHT = 3.0, 0.4  # the ratio from which a difference in colour is a step, and its weight
DISTINCT = 0.021  # the contrast between two textures, before an allowance for drift across large images


def merge_cells(
    cells: Cells,
    classes: int | None,
    generator: torch.Generator,
    distinct: Callable[[float], float] = lambda area: DISTINCT,
) -> tuple[Tensor, Tensor]:
    """Labels `(h, w)`, and the cost `(K, h, w)` of each label at each cell.

    With no `classes`, merging stops at the contrast that is `distinct` for the regions' mean area.
    """
    statistics = cells.statistics - cells.statistics.mean((1, 2), keepdim=True)
    smooth, fewest = blurred(statistics), classes or 1
    slow = torch.cat([slow_features(statistics, smooth), steady_colours(statistics[-cells.bands :])])
    labels = _oversegment(slow, max(REGIONS, 2 * fewest), generator)

    def limit(regions: int) -> float:
        return distinct(labels.numel() / regions) * labels.numel() ** 0.1 if classes is None else math.inf

    moments = torch.cat([statistics, statistics.square(), slow, (slow[:, None] * slow).flatten(0, 1)])
    # Each pass moves the borders, then merges up to a quarter of the regions.
    while _count(labels) > fewest:
        labels = _relabelled(class_costs(slow, labels), labels, fewest)
        wanted = max(3 * _count(labels) // 4, fewest)
        labels = _merged(labels, moments, cells, len(slow), wanted, limit)
        if _count(labels) > wanted:
            break
    projected = discriminants(statistics, smooth, labels)
    labels = _relabelled(class_costs(projected, labels), labels, fewest)
    return labels, class_costs(projected, labels)


def _oversegment(slow: Tensor, regions: int, generator: torch.Generator) -> Tensor:
    """k-means on the embedding and the place, which keeps regions compact."""
    places = torch.meshgrid(*(torch.arange(side).to(slow) for side in slow.shape[1:]), indexing="ij")
    vectors = torch.cat([blurred(slow), 4 * math.sqrt(regions / slow[0].numel()) * torch.stack(places)])
    centres = kmeans(vectors.flatten(1).T, regions, iterations=15, seed=generator)
    return renumber(assign_textons(vectors[None], centres)[0])


def _relabelled(costs: Tensor, labels: Tensor, fewest: int) -> Tensor:
    """The relaxed `costs`, unless they leave too few classes."""
    cut = renumber(relax(costs[None], SMOOTHING)[0])
    return cut if _count(cut) >= fewest else labels


def _merged(
    labels: Tensor, moments: Tensor, cells: Cells, axes: int, wanted: int, limit: Callable[[int], float]
) -> Tensor:
    """Merge until `wanted` regions are left, or every contrast is above the `limit` for those left."""
    sums, sizes = class_sums(moments, labels)
    count, depth = len(sizes), len(cells.weights)
    pairs = [(labels[1:] * count + labels[:-1]).flatten(), (labels[:, 1:] * count + labels[:, :-1]).flatten()]
    borders = torch.cat(pairs).bincount(minlength=count**2).view(count, count).to(sums)
    owners = torch.arange(count, device=labels.device)
    for left in range(count, wanted, -1):
        members = (owners == torch.arange(left, device=labels.device)[:, None]).to(sums)
        areas, shared = members @ sizes, members @ (borders + borders.T) @ members.T
        averages = members @ sums / areas[:, None]
        means, squares, centres, products = averages.split([depth, depth, axes, axes**2], 1)
        contrasts = _differences(means, squares, cells) * _prominence(centres, products, areas, shared)
        least, pair = contrasts.fill_diagonal_(math.inf).flatten().min(0)
        if least > limit(left):
            break
        owners = renumber(owners.where(owners != pair % left, pair // left))
    return owners[labels]


def _differences(means: Tensor, squares: Tensor, cells: Cells) -> Tensor:
    """`(K, K)`: Fisher's ratio for each pair of regions, averaged over the statistics.

    No single one may decide, except a clear step in colour: it is all that parts two smooth regions.
    """
    variances = (squares - means.square()).clamp(min=0)
    variances += 0.1 * variances.mean(0) + 1e-4
    ratios = (means[:, None] - means).square_() / (variances[:, None] + variances)
    step = (ratios[..., -cells.bands :].amax(2) / STEP).clamp_(min=1).log_()
    return ratios.clamp_(max=CLEAR) @ cells.weights + STEP_WEIGHT * step


def _prominence(centres: Tensor, products: Tensor, areas: Tensor, borders: Tensor) -> Tensor:
    """`(K, K)`: how much a difference between two regions counts.

    It grows with their areas. It falls with their spread along the line between them in the embedding, which
    marks a coarse or drifting texture, and with the border that they share.
    """
    covariances = products.view(len(centres), centres.shape[1], -1) - centres[:, :, None] * centres[:, None]
    directions = torch.nn.functional.normalize(centres[:, None] - centres, dim=2)
    spread = ((directions @ covariances) * directions).sum(2).clamp(min=0) + 0.1
    area = 1 / (1 / areas[:, None] + 1 / areas)
    return (area / (spread + spread.T)).sqrt() / (1.2 + borders / area.sqrt()).square()


def _count(labels: Tensor) -> int:
    return int(labels.max()) + 1
