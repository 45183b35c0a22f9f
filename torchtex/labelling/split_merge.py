"""Quad-tree split-and-merge (Horowitz and Pavlidis, 1976; Chang et al., 1999, section 2.4)."""

import heapq
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from torchtex._checks import check_images, check_integer, check_positive
from torchtex.labelling.regions import renumber

SMALLEST, MOST_BLOCKS = 4, 128**2  # the side of the smallest block, which grows in large images
MERGE_SHARE = 0.75  # merging is stricter than splitting


def split_and_merge(features: Tensor, threshold: float, regions: int | None = None) -> Tensor:
    """Features `(D, H, W)` to labels `(H, W)` of connected regions.

    A block splits into four if its features' ranges exceed `threshold` on average. Neighbours then merge
    while their means differ, on average, by under three quarters of it, or until `regions` are left.
    """
    check_images(features, "features", axes="D, H, W")
    check_positive(threshold, "threshold")
    if regions is not None:
        check_integer(regions, "regions")
    height, width = features.shape[1:]
    side = max(SMALLEST, math.ceil(math.sqrt(height * width / MOST_BLOCKS)))
    blocks = avg_pool2d(features.detach().float(), side, ceil_mode=True)
    leaves = _split(blocks, threshold)
    limit = MERGE_SHARE * threshold if regions is None else math.inf
    roots = _merge(blocks.double().numpy(force=True), leaves.numpy(force=True), limit, regions or 1)
    labels = renumber(torch.from_numpy(roots).to(features.device))[leaves]
    return labels.repeat_interleave(side, 0).repeat_interleave(side, 1)[:height, :width]


def _split(blocks: Tensor, threshold: float) -> Tensor:
    """Each smallest block's leaf: the largest block around it that is even enough."""
    height, width = blocks.shape[1:]
    y, x = torch.arange(height, device=blocks.device)[:, None], torch.arange(width, device=blocks.device)
    leaves, extremes = y * width + x, torch.stack([blocks, -blocks])
    for level in range(1, max(height, width).bit_length() + 1):
        extremes = max_pool2d(extremes, 2, ceil_mode=True)
        even = (extremes.sum(0).mean(0) <= threshold)[y >> level, x >> level]
        leaves = ((y >> level << level) * width + (x >> level << level)).where(even, leaves)
    return renumber(leaves)


def _merge(blocks: np.ndarray, leaves: np.ndarray, limit: float, fewest: int) -> np.ndarray:
    """Each leaf's region. Of the neighbours that pass the test, the pair that adds least error goes first."""
    sizes = np.bincount(leaves.ravel()).astype(float)
    means = np.stack([np.bincount(leaves.ravel(), plane.ravel()) for plane in blocks], 1) / sizes[:, None]
    neighbours: list[set[int]] = [set() for _ in sizes]
    for a, b in zip(
        np.append(leaves[1:], leaves[:, 1:]).tolist(),
        np.append(leaves[:-1], leaves[:, :-1]).tolist(),
        strict=True,
    ):
        if a != b:
            neighbours[a].add(b)
            neighbours[b].add(a)
    parents, changed = np.arange(len(sizes)), [0] * len(sizes)
    queue: list[tuple[float, int, int, int]] = []

    def offer(region: int, time: int) -> None:
        others = np.array(sorted(neighbours[region]), int)
        gaps = means[others] - means[region]
        errors = (gaps**2).sum(1) / (1 / sizes[others] + 1 / sizes[region])
        passing = np.abs(gaps).mean(1) < limit
        for error, other in zip(errors[passing].tolist(), others[passing].tolist(), strict=True):
            heapq.heappush(queue, (error, time, region, other))

    for leaf in range(len(sizes)):
        offer(leaf, 0)
    merges = 0
    while queue and len(sizes) - merges > fewest:
        _, time, kept, gone = heapq.heappop(queue)
        if max(changed[kept], changed[gone]) > time:
            continue
        merges += 1
        changed[kept] = changed[gone] = merges
        parents[parents == gone] = kept
        sizes[kept] += sizes[gone]
        means[kept] += (means[gone] - means[kept]) * sizes[gone] / sizes[kept]
        for other in neighbours[gone]:
            neighbours[other].discard(gone)
            neighbours[other].add(kept)
        neighbours[kept] = (neighbours[kept] | neighbours[gone]) - {kept}
        offer(kept, merges)
    return parents
