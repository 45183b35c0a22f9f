"""A watershed whose basins merge across their weakest borders first (Arbeláez et al., 2011)."""

import heapq
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_float, check_integer

FLOOR = 0.01  # lower strengths are level ground, which keeps the basins few


@dataclass(frozen=True, eq=False)
class RegionHierarchy:
    """`basins` `(H, W)` are the finest regions. The pairs in `merges` join in turn, at rising `heights`."""

    basins: Tensor
    merges: np.ndarray
    heights: np.ndarray

    def cut(self, *, threshold: float | None = None, regions: int | None = None) -> Tensor:
        """`(H, W)` labels from 0, after the merges up to `threshold` or down to at most `regions` regions."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        check_cut(threshold, regions)
        count = len(self.merges) + 1
        if regions is not None:
            made = max(count - regions, 0)
        elif threshold is not None:
            made = int(np.searchsorted(self.heights, threshold, "right"))
        else:
            raise ValueError("give threshold or regions, got neither")
        links = coo_array((np.ones(made), tuple(self.merges[:made].T)), (count, count))
        labels = connected_components(links, directed=False)[1]
        return torch.from_numpy(labels.astype(np.int64)[self.basins.numpy(force=True)]).to(self.basins.device)


def check_cut(threshold: float | None, regions: int | None) -> None:
    if threshold is not None and regions is not None:
        raise ValueError(f"give threshold or regions, not both; got {threshold} and {regions}")
    if regions is not None:
        check_integer(regions, "regions")
    if threshold is not None and not (
        isinstance(threshold, (int, float, np.floating)) and 0 <= threshold <= 1
    ):
        raise ValueError(f"threshold must be a number from 0 to 1, got {threshold!r}")


def region_hierarchy(strength: Tensor) -> RegionHierarchy:
    """The hierarchy of broad `(H, W)` strengths in [0, 1]. A border's height is its mean strength."""
    from torchtex._kernels.loops import watershed

    check_float(strength, "strength", "H, W")
    values = strength.float().numpy(force=True)
    if not values.size or not 0 <= values.min() <= values.max() <= 1:
        found = f"{values.min():g} to {values.max():g}" if values.size else "no pixels"
        raise ValueError(f"strength must lie in [0, 1], got {found}")
    basins = watershed.basins(np.maximum(values, FLOOR))
    merges, heights = _merge(_borders(basins, values))
    return RegionHierarchy(torch.from_numpy(basins).to(strength.device), merges, heights)


Borders = list[dict[int, tuple[float, int]]]  # for each region and neighbour: total strength, length


def _borders(basins: np.ndarray, values: np.ndarray) -> Borders:
    count, keys, peaks = int(basins.max()) + 1, [], []
    for ahead, behind in (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]):
        differs = basins[ahead] != basins[behind]
        first, second = basins[ahead][differs], basins[behind][differs]
        keys.append(np.minimum(first, second) * count + np.maximum(first, second))
        peaks.append(np.maximum(values[ahead][differs], values[behind][differs]))
    pairs, index, lengths = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    totals = np.bincount(index, np.concatenate(peaks))
    borders: Borders = [{} for _ in range(count)]
    for pair, total, length in zip(pairs.tolist(), totals.tolist(), lengths.tolist(), strict=True):
        a, b = divmod(pair, count)
        borders[a][b] = borders[b][a] = total, length
    return borders


def _merge(borders: Borders) -> tuple[np.ndarray, np.ndarray]:
    queue = [(t / n, a, b, n) for a, around in enumerate(borders) for b, (t, n) in around.items() if a < b]
    heapq.heapify(queue)
    merges, heights = [], []
    while queue:
        height, a, b, length = heapq.heappop(queue)
        if b not in borders[a] or borders[a][b][1] != length:  # the border has gone or grown since
            continue
        if len(borders[a]) < len(borders[b]):
            a, b = b, a
        merges.append((a, b))
        heights.append(height)
        del borders[a][b], borders[b][a]
        for other, (total, length) in borders[b].items():
            del borders[other][b]
            before = borders[a].get(other, (0.0, 0))
            borders[a][other] = borders[other][a] = total, length = total + before[0], length + before[1]
            heapq.heappush(queue, (total / length, a, other, length))
        borders[b].clear()
    return np.array(merges, np.int64).reshape(-1, 2), np.maximum.accumulate(heights)
