"""The Potts model of one image, and its coarser versions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

# From a pixel to its right, lower, lower-right and lower-left neighbour, as (down, right).
STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))

Window = tuple[slice, slice]


def edge_ends(height: int, width: int, connectivity: int) -> list[tuple[Window, Window]]:
    """For each direction, the pixels where its edges start and the pixels where they end."""
    return [
        (
            (slice(height - down), slice(max(-right, 0), width - max(right, 0))),
            (slice(down, None), slice(max(right, 0), width + min(right, 0))),
        )
        for down, right in STEPS[: connectivity // 2]
    ]


@dataclass
class Potts:
    """`costs` is (C, H, W). `weight` is a number, or an array (connectivity / 2, H, W) to keep and alter."""

    costs: np.ndarray
    weight: float | np.ndarray
    connectivity: int

    def __post_init__(self) -> None:
        self.shape = self.costs.shape[1:]
        self.ends = edge_ends(self.shape[0], self.shape[1], self.connectivity)
        self.lowest = self.costs.min(0)
        if not isinstance(self.weight, np.ndarray):
            self.weakest = self.average = self.strongest = self.weight
            return
        edges = [plane[starts] for plane, (starts, _) in zip(self.weight, self.ends, strict=True)]
        self.strongest = max(float(weights.max(initial=0)) for weights in edges)
        # Edges that leave the image get a weight that no minimum picks, whatever the caller put there.
        for plane, (down, right) in zip(self.weight, STEPS, strict=False):
            plane[len(plane) - down :] = self.strongest
            if right:
                plane[:, -1 if right > 0 else 0] = self.strongest
        self.weakest, self.average = float(self.weight.min()), float(self.weight.mean(dtype=np.float64))

    def nearest(self) -> np.ndarray:
        """Each pixel's cheapest label."""
        return torch.from_numpy(self.costs).min(0).indices.int().numpy()

    @cached_property
    def originals(self) -> np.ndarray:
        """For each label, the lowest one that has the same costs everywhere."""
        originals = np.arange(len(self.costs), dtype=np.int32)
        alike: dict[bytes, list[int]] = {}
        for label, plane in enumerate(self.costs):
            candidates = alike.setdefault(plane.ravel()[:: plane.size // 251 + 1].tobytes(), [])
            originals[label] = next((c for c in candidates if np.array_equal(self.costs[c], plane)), label)
            candidates.append(label)
        return originals

    def halved(self) -> Self:
        """The model whose pixels are this one's 2 x 2 blocks, in units of the strongest weight."""
        from .._kernels import cpu
        from .._kernels.loops.expansion import pool_costs

        classes, height, width = self.costs.shape
        real, limits = self.costs.dtype.type, np.finfo(self.costs.dtype)
        scale = real(min(max(self.strongest, float(limits.tiny)), float(limits.max)))
        # No pixel takes a label that costs more than all its edges could save, so costs are capped just above
        # that. An infinite cost then leaves the label open to the rest of its block.
        cap = real(self.connectivity + 1)
        costs = np.empty((classes, (height + 1) // 2, (width + 1) // 2), real)
        arguments = self.costs, self.lowest, scale, cap, costs
        cpu.run_parallel(pool_costs, costs.shape[1], *arguments, item_cost=2 * classes * width)
        if not isinstance(self.weight, np.ndarray):
            return type(self)(costs, 2.0, self.connectivity)
        weights = np.empty((len(self.weight), *costs.shape[1:]), real)
        for coarse, fine, (starts, stops) in zip(weights, self.weight, self.ends, strict=True):
            # A step between blocks spans two edges in a row, and a border would cross the weaker.
            weaker = fine / scale
            weaker[starts] = np.minimum(weaker[starts], weaker[stops])
            coarse[:] = 2 * avg_pool2d(torch.from_numpy(weaker)[None], 2, ceil_mode=True)[0].numpy()
        return type(self)(costs, weights, self.connectivity)
