"""k-means (Lloyd, 1982), started by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import torch
from torch import Tensor

from torchtex._checks import check_integer
from torchtex._kernels.nearest import nearest_centre
from torchtex._precision import without_autocast
from torchtex.textons.points import Seed, as_generator, as_image, checked_points

MOST_CLUSTERS = 65_536
# Centres creep for longer the more points there are, to little gain. This many fix a mean to 5% of σ.
SAMPLE_A_CLUSTER, LEAST_SAMPLE = 512, 1 << 15
LAST_STEPS = 25


def kmeans(
    points: Tensor, clusters: int, *, iterations: int = 300, tolerance: float = 1e-4, seed: Seed = 0
) -> Tensor:
    """The `(clusters, D)` centres of `(N, D)` points. With too few distinct points, some centres repeat.

    It stops when the centres' squared movement falls to `tolerance` times the mean variance. A long run on
    many points gets there on a sample of them, and then takes a few steps on all.
    """
    given, points = points, checked_points(points)
    check_integer(clusters, "clusters", 1, MOST_CLUSTERS)
    check_integer(iterations, "iterations", 0)
    image, generator = as_image(points), as_generator(seed)
    centred = image[0, :, 0] - image[0, :, 0].mean(1, keepdim=True)
    norms = centred.square().sum(0)
    with without_autocast(points):
        centres = points[_spread_out(centred, norms, clusters, generator)]
    settled = tolerance * norms.mean() / len(centred)
    del centred
    size = max(SAMPLE_A_CLUSTER * clusters, LEAST_SAMPLE)
    if tolerance and iterations > 2 * LAST_STEPS and len(points) > 2 * size:
        sample = points[torch.randint(len(points), (size,), generator=generator)]
        centres, iterations = _lloyd(sample, as_image(sample), centres, iterations, settled), LAST_STEPS
    return _lloyd(points, image, centres, iterations, settled).to(given.device)


def _lloyd(points: Tensor, image: Tensor, centres: Tensor, iterations: int, settled: Tensor) -> Tensor:
    def rows(some: Tensor) -> Tensor:
        """A last column of ones counts the members. In float64, the order of the additions does not show."""
        return torch.nn.functional.pad(some, (0, 1), value=1).double()

    codes = nearest_centre(image, centres).flatten()
    sums = points.new_zeros(len(centres), points.shape[1] + 1, dtype=torch.float64)
    together = LEAST_SAMPLE if points.is_cpu else len(points)
    for some, their_codes in zip(points.split(together), codes.split(together), strict=True):
        sums.index_add_(0, their_codes, rows(some))
    for _ in range(iterations):
        before, counts = centres, sums[:, -1:]
        centres = torch.where(counts > 0, sums[:, :-1] / counts, before).to(points.dtype)
        if (centres - before).square().sum() <= settled:
            break
        old, codes = codes, nearest_centre(image, centres).flatten()
        moved = (old != codes).nonzero()[:, 0]
        movers = rows(points.index_select(0, moved))
        sums.index_add_(0, codes[moved], movers).index_add_(0, old[moved], -movers)
    return centres


def _spread_out(centred: Tensor, norms: Tensor, clusters: int, generator: torch.Generator) -> Tensor:
    """Which of `(D, N)` points, of these squared `norms`, to start from.

    Each is the best of a few candidates, drawn by their squared distance from those before.
    """
    trials = 2 + int(math.log(clusters))
    draws = torch.rand(clusters, trials, generator=generator).to(norms)
    first = torch.randint(len(norms), (1,), generator=generator).to(norms.device)

    def distances(indices: Tensor) -> Tensor:
        return torch.addmm(norms, centred[:, indices].T, centred, alpha=-2).add_(norms[indices, None])

    chosen, nearest = [first], distances(first)[0].clamp_(min=0)
    for draw in draws[1:]:
        running = nearest.cumsum(0, dtype=torch.float64)
        candidates = torch.searchsorted(running, draw * running[-1], right=True).clamp_(max=len(norms) - 1)
        outcomes = distances(candidates).clamp_(max=nearest)
        best = outcomes.sum(1).argmin(keepdim=True, dim=0)
        chosen.append(candidates[best])
        nearest = outcomes.index_select(0, best)[0].clamp_(min=0)
    return torch.cat(chosen)
