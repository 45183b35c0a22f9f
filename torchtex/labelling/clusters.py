"""Clustering vectors, and choosing how many clusters (Chang, Bowyer and Sivagurunath, 1999, section 2.5)."""

import torch
from torch import Tensor

from torchtex._checks import check_integer
from torchtex._precision import where_double_works
from torchtex.textons.kmeans import kmeans
from torchtex.textons.points import Seed, as_generator, checked_points

MOST_CLUSTERS = 16  # that an index chooses
# A further cluster must add this much to the modified Hubert index. Splitting one texture's noise adds up to
# 0.02; on training mosaics and scenes, 0.02 to 0.03 gave the most accurate labels.
KNEE = 0.025
HUBERT_POINTS = 1000
CACHED_POINTS = 1 << 15


def fuzzy_cmeans(
    points: Tensor, clusters: int | None = None, *, iterations: int = 100, seed: Seed = 0
) -> Tensor:
    """The `(clusters, D)` centres of `(N, D)` points, with fuzziness m = 2 (Bezdek, 1981).

    With no count, it is the one from 2 to 16 of least `xie_beni` index.
    """
    points, generator = checked_points(points), as_generator(seed)
    check_integer(iterations, "iterations")
    if clusters is None:
        tried = [
            fuzzy_cmeans(points, count, iterations=iterations, seed=generator)
            for count in range(2, MOST_CLUSTERS + 1)
        ]
        return min(tried, key=lambda centres: xie_beni(points, centres))
    centres, wide = _wide(kmeans(points, clusters, iterations=5, seed=generator)), _wide(points)
    settled = 1e-6 * wide.var(0, correction=0).sum()
    for _ in range(iterations):
        sums, total = torch.zeros_like(centres), centres.new_zeros(len(centres), 1)
        for part in wide.split(CACHED_POINTS if wide.is_cpu else len(wide)):
            weights = _memberships(_squared_distances(centres, part)).square_()
            sums, total = sums.addmm_(weights, part), total + weights.sum(1, keepdim=True)
        before, centres = centres, sums / total
        if (centres - before).square().sum() <= settled:
            break
    return centres.to(points.dtype).to(points.device)


def xie_beni(points: Tensor, centres: Tensor) -> float:
    """The fuzzy spread of `(N, D)` points over the least squared gap of `(C, D)` centres. Lower is better."""
    distances = _squared_distances(centres, checked_points(points))
    gap = _squared_distances(centres, centres).fill_diagonal_(torch.inf).min()
    return (
        float((_memberships(distances).square() * distances).sum() / len(points) / gap)
        if gap > 1e-30
        else torch.inf
    )


def square_error_clusters(points: Tensor, clusters: int | None = None, *, seed: Seed = 0) -> Tensor:
    """The `(clusters, D)` centres of `(N, D)` points, by k-means (Jain and Farrokhnia, 1991).

    With no count, it is the one from 1 to 16 at the knee of the `modified_hubert` index.
    """
    points, generator = checked_points(points), as_generator(seed)
    if clusters is not None:
        return min(
            (kmeans(points, clusters, seed=generator) for _ in range(3)),
            key=lambda centres: float(_squared_distances(centres, points).amin(0).sum()),
        )
    few = points[torch.randperm(len(points), generator=generator)[:HUBERT_POINTS]]
    tried = [kmeans(points, count, iterations=30, seed=generator) for count in range(1, MOST_CLUSTERS + 1)]
    return max(tried, key=lambda centres: modified_hubert(few, centres) - KNEE * len(centres))


def modified_hubert(points: Tensor, centres: Tensor) -> float:
    """The correlation, over pairs of `(N, D)` points, of their distance with that of their centres."""
    points = _wide(checked_points(points))
    if len(points) < 3:
        return 0.0
    nearest = _squared_distances(centres, points).min(0).indices
    first, second = torch.triu_indices(len(points), len(points), 1, device=points.device)
    between = _squared_distances(centres, centres).fill_diagonal_(0)[nearest[first], nearest[second]]
    pairs = torch.stack([_squared_distances(points, points)[first, second], between]).sqrt()
    return float(pairs.corrcoef()[0, 1].nan_to_num(0))


def _squared_distances(centres: Tensor, points: Tensor) -> Tensor:
    return torch.cdist(_wide(centres), _wide(points)).square_()


def _wide(points: Tensor) -> Tensor:
    return where_double_works(points).double()


def _memberships(distances: Tensor) -> Tensor:
    closeness = 1 / distances.clamp(min=1e-30)
    return closeness / closeness.sum(0)
