"""α-expansion for the Potts model."""

import math
from numbers import Real

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .._checks import check_choice, check_float, check_labels
from .mincut import minimum_cut

STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
P = dict(share=1 / 12, rings=2, cycles=4, seed_rings=1, coarsest=256)
STATS = {"nodes": 0, "moves": 0}


def alpha_expansion(
    costs: Tensor,
    weight: float | Tensor,
    *,
    connectivity: int = 4,
    exact: bool = False,
    initial: Tensor | None = None,
) -> Tensor:
    """Labels (B, H, W) of low Potts energy for costs (B, C, H, W)."""
    check_float(costs, "costs", "B, C, H, W")
    check_choice(connectivity, "connectivity", (4, 8))
    batch, _, height, width = costs.shape
    dtype = torch.promote_types(costs.dtype, torch.float32)
    weights = torch.as_tensor(weight, dtype=torch.float64).detach().cpu()
    if not (weights.isfinite() & (weights >= 0)).all():
        raise ValueError(f"weight must be finite and not negative, got {weights.min()}")
    weights = weights.expand(batch, connectivity // 2, *(weights.shape[2:] or (1, 1)))
    labels = torch.empty(batch, height, width, dtype=torch.int64)
    for i in range(batch):
        image = costs[i].detach().to("cpu", dtype).contiguous()
        lowest = image.amin(0)
        if not lowest.isfinite().all():
            raise ValueError("costs must not hold NaN")
        start = None if initial is None else initial[i].cpu().numpy().astype(np.int32)
        labels[i] = torch.from_numpy(_solve(image, lowest, weights[i], start, exact))
    return labels.to(costs.device)


def potts_energy(costs: Tensor, labels: Tensor, weight: float | Tensor, *, connectivity: int = 4) -> Tensor:
    """The energy (B,) that `alpha_expansion` lowers."""
    check_labels(labels, "labels")
    batch, _, height, width = costs.shape
    weights = torch.as_tensor(weight, dtype=torch.float64, device=costs.device)
    weights = weights.expand(batch, connectivity // 2, height, width)
    energy = costs.gather(1, labels[:, None]).sum((1, 2, 3), dtype=torch.float64)
    for k, (down, right) in enumerate(STEPS[: connectivity // 2]):
        here = (slice(None), slice(height - down), slice(max(-right, 0), width - max(right, 0)))
        there = (slice(None), slice(down, None), slice(max(right, 0), width + min(right, 0)))
        energy = energy + (weights[:, k][here] * (labels[here] != labels[there])).sum((1, 2))
    return energy


def _solve(costs, lowest, weights, labels, exact):
    from .._kernels import expansion_cpu as kernels

    classes, height, width = costs.shape
    directions = len(weights)
    scale = float(weights.max())
    if scale == 0 or classes == 1:
        return costs.min(0).indices.numpy()
    small = height * width <= P["coarsest"]
    if labels is None and small:
        labels = costs.min(0).indices.int().numpy()
    elif labels is None:
        pooled = costs.new_empty(classes, (height + 1) // 2, (width + 1) // 2)
        real = costs.numpy().dtype.type
        kernels.pool_costs(costs.numpy(), lowest.numpy(), real(scale), real(2 * directions + 1), pooled.numpy())
        coarse = _solve(pooled, pooled.amin(0), avg_pool2d(weights, 2, ceil_mode=True) * (2 / scale), None, False)
        labels = coarse.repeat(2, 1).repeat(2, 0)[:height, :width]
    labels = np.ascontiguousarray(labels, np.int32).ravel()
    size = height * width
    links = np.zeros((height, width), np.uint8)
    for k, (down, right) in enumerate(STEPS[:directions]):
        links[: height - down, max(-right, 0) : width - max(right, 0)] |= 1 << k
        links[down:, max(right, 0) : width + min(right, 0)] |= 16 << k
    flat = weights.numpy().reshape(directions, -1)
    strength = np.broadcast_to(2 * P["share"] * flat.sum(0), size)
    grid = kernels.Grid(
        costs.numpy().reshape(classes, size),
        np.broadcast_to(flat, (directions, size)),
        np.array([down * width + right for down, right in STEPS[:directions]]),
        links.ravel(),
        labels,
        np.empty(size, costs.numpy().dtype),
        np.zeros(size, np.uint8),
        np.empty(size, np.int32),
        P["share"],
    )
    border = np.flatnonzero(kernels.prepare(grid, strength).view(bool)).astype(np.int32)
    owners = labels[border]
    pixels, switched = np.empty(size + 1, np.int32), np.empty(size, np.int32)

    def move(alpha, count, done):
        count, done = kernels.settle(grid, alpha, pixels, count, switched, done)
        chosen = np.sort(pixels[:count])
        grid.free[chosen] = 0
        if count:
            STATS["nodes"] += count
            STATS["moves"] += 1
            chosen = chosen[minimum_cut(*kernels.build(grid, alpha, chosen))]
            labels[chosen] = alpha
            grid.bar[chosen] = grid.costs[alpha, chosen] - strength[chosen]
        return np.concatenate([switched[:done], chosen])

    journal = []
    for turn in range(0 if small else P["cycles"] * classes):
        alpha = turn % classes
        count = done = 0
        if turn < classes:
            count = kernels.find_seeds(grid, alpha, pixels)
            count, done = kernels.settle(grid, alpha, pixels, count, switched, 0)
            origins = np.concatenate([border[owners == alpha], switched[:done]])
        else:
            changed = np.concatenate(journal[-classes:])
            if not len(changed):
                break
            origins = kernels.touching(grid, alpha, changed)
        count = kernels.grow(grid, alpha, pixels, count, origins, P["rings"], P["seed_rings"])
        journal.append(move(alpha, count, done))
    idle = turn = 0
    while (exact or small) and idle < classes:
        alpha = turn % classes
        others = np.flatnonzero(labels != alpha)
        pixels[: len(others)] = others
        idle = 1 if len(move(alpha, len(others), 0)) else idle + 1
        turn += 1
    return labels.reshape(height, width)
