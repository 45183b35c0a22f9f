"""Numba loops for α-expansion: they choose the pixels worth a move, and build its graph.

Pixels are int32 flat indices. A pixel's gain is the fall in its cost if it takes the label α. It is free
while the move may still switch it. A NaN gain (infinity less infinity) fails every comparison, as it should.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from torchtex._kernels.cpu import strict_jit

_SCAN = 32  # pixels tested at once for a seed
_index: Any = np.uintp  # unsigned indices spare Numba's test for negative ones
_inline: Any = numba.njit(inline="always")


class Grid(NamedTuple):
    """One image's problem and its current labels, over N pixels."""

    costs: np.ndarray  # (C, N)
    weights: np.ndarray | None  # (2 or 4, N) in units; None if every edge weighs one unit
    unit: float
    reach: float  # no pixel's edges weigh more than this together
    margin: float  # the least gain of a seed
    offsets: tuple[int, ...]  # to the four forward neighbours, then to the four backward ones
    links: np.ndarray  # (N,) bit k is set if the edge along offsets[k] exists
    labels: np.ndarray  # (N,)
    bars: np.ndarray  # (N,) the cost of the pixel's label, less the margin
    free: np.ndarray  # (N,) all zero between calls
    scratch: np.ndarray  # (N + 1,)


@strict_jit
def pool_costs(
    costs: np.ndarray, lowest: np.ndarray, scale: float, cap: float, pooled: np.ndarray, start: int, stop: int
) -> None:
    """Sum min((costs - lowest) / scale, cap) over 2 x 2 blocks, for a range of the pooled rows."""
    classes, height, width = costs.shape
    sums = np.empty(width + 1, costs.dtype)
    for row in range(start, stop):
        for label in range(classes):
            sums[:] = 0
            for y in range(2 * row, min(2 * row + 2, height)):
                cost, low = costs[label, y], lowest[y]
                for x in range(width):
                    sums[x] += min((cost[x] - low[x]) / scale, cap)
            out = pooled[label, row]
            for x in range(len(out)):
                out[x] = sums[2 * x] + sums[2 * x + 1]


@strict_jit
def set_bars(grid: Grid) -> None:
    costs, labels, bars = grid.costs, grid.labels, grid.bars
    for p in range(len(labels)):
        bars[p] = costs[_index(labels[p]), p] - grid.margin


@strict_jit
def relabel(grid: Grid, pixels: np.ndarray, alpha: int) -> None:
    for p in pixels:
        grid.labels[p], grid.bars[p] = alpha, grid.costs[alpha, p] - grid.margin


@strict_jit
def on_border(grid: Grid) -> np.ndarray:
    """A mask of the pixels that have a neighbour of another label."""
    size = len(grid.labels)
    border = np.zeros(size, np.bool_)
    for k, offset in enumerate(grid.offsets):
        first, last = max(-offset, 0), min(size - offset, size)
        here, there = grid.labels[first:], grid.labels[first + offset :]
        links, out, bit = grid.links[first:], border[first:], np.uint8(1 << k)
        for p in range(last - first):
            out[p] |= (here[p] != there[p]) & (links[p] & bit != 0)
    return border


@strict_jit
def seeds(grid: Grid, alpha: int) -> np.ndarray:
    """The pixels that gain at least the margin."""
    costs, bars, labels, out = grid.costs[alpha], grid.bars, grid.labels, grid.scratch
    count = 0
    for first in range(0, len(labels), _SCAN):
        length = min(_SCAN, len(labels) - first)
        found = 0
        for i in range(length):
            found |= costs[_index(first + i)] <= bars[_index(first + i)]
        for i in range(length if found else 0):
            p = _index(first + i)
            out[_index(count)] = p
            count += (costs[p] <= bars[p]) & (labels[p] != alpha)
    return out[:count].copy()


@strict_jit
def relevant(grid: Grid, pixels: np.ndarray, alpha: int) -> np.ndarray:
    """Those of `pixels` that are seeds, have the label α or touch it."""
    offsets, links, labels = grid.offsets, grid.links, grid.labels
    kept, count = np.empty_like(pixels), 0
    for pixel in pixels:
        p = _index(pixel)
        near = (labels[p] == alpha) | (grid.costs[alpha, p] <= grid.bars[p])
        for k in range(8):
            if links[p] >> k & 1:
                near |= labels[_index(pixel + offsets[k])] == alpha
        kept[count] = pixel
        count += near
    return kept[:count]


@strict_jit
def surround(grid: Grid, origins: np.ndarray, alpha: int, rings: int) -> np.ndarray:
    """The pixels within `rings` edges of `origins`, once each, but for those that have α or never could."""
    costs, offsets, links, labels = grid.costs, grid.offsets, grid.links, grid.labels
    free, out = grid.free, grid.scratch
    count = 0
    for pixel in origins:
        count = _collect(labels, free, out, count, _index(pixel), alpha)
    for _ in range(rings):
        first = count
        for pixel in origins:
            link = links[_index(pixel)]
            for k in range(8):
                if link >> k & 1:
                    count = _collect(labels, free, out, count, _index(pixel + offsets[k]), alpha)
        ring, count = out[first:count], first
        for pixel in ring:
            p = _index(pixel)
            hopeful = costs[alpha, p] - costs[_index(labels[p]), p] <= grid.reach
            free[p], out[_index(count)] = hopeful, pixel
            count += hopeful
        origins = out[first:count]
    _mark(free, out[:count], 0)
    return out[:count].copy()


@strict_jit
def settle(grid: Grid, pixels: np.ndarray, alpha: int) -> tuple[np.ndarray, np.ndarray]:
    """Decide what needs no cut, leaving the best move over `pixels` as it is. Overwrites `pixels`.

    A pixel switches if that pays with no help, and stays if it would not pay even with every free neighbour.
    Returns the undecided pixels, whose gains are therefore finite, and those switched.
    """
    costs, weights, unit, _, margin, offsets, links, labels, bars, free, switched = grid
    _mark(free, pixels, 1)
    count = 0
    while True:
        kept = 0
        for pixel in pixels:
            p = _index(pixel)
            gain, lower = _gain(costs, labels, p, alpha), alpha < labels[p]
            alone, together = _pulls(weights, offsets, links, labels, free, p, alpha)
            if _pays(gain + unit * alone, lower):
                labels[p], bars[p], free[p], switched[count] = alpha, costs[alpha, p] - margin, 0, pixel
                count += 1
            else:
                hopeful = _pays(gain + unit * together, lower)
                free[p], pixels[_index(kept)] = hopeful, pixel
                kept += hopeful
        # Sweeps go to and fro, so that decisions spread both ways, until a sweep saves less than it takes.
        decided, pixels = len(pixels) - kept, pixels[:kept][::-1].copy()
        if 16 * decided <= kept:
            _mark(free, pixels, 0)
            return pixels, switched[:count].copy()


@strict_jit
def graph(grid: Grid, pixels: np.ndarray, alpha: int) -> tuple[np.ndarray, ...]:
    """The gains, tails, heads and capacities, in units, of the move over `pixels` with all others fixed.

    An edge between two labels saves its weight if both ends switch. That is half to each end, less half if
    they part, so no auxiliary node is needed (Kolmogorov and Zabih, 2004).
    """
    costs, weights, unit, _, _, offsets, links, labels, _, free, nodes = grid
    for node, pixel in enumerate(pixels):
        nodes[pixel], free[pixel] = node, 1
    gains, capacities = np.empty(len(pixels)), np.empty(4 * len(pixels))
    tails, heads = np.empty(len(capacities), np.uint32), np.empty(len(capacities), np.uint32)
    count = 0
    for node, pixel in enumerate(pixels):
        p = _index(pixel)
        alone, together = _pulls(weights, offsets, links, labels, free, p, alpha)
        gains[node] = _gain(costs, labels, p, alpha) / unit + (alone + together) / 2
        for k in range(4):
            if links[p] >> k & 1:
                q = _index(pixel + offsets[k])
                tails[count], heads[count] = node, nodes[q]
                capacities[count] = _weight(weights, k, p, q) * (1 if labels[q] == labels[p] else 0.5)
                count += free[q]
    _mark(free, pixels, 0)
    return gains, tails[:count], heads[:count], capacities[:count]


@_inline
def _gain(costs: np.ndarray, labels: np.ndarray, p: int, alpha: int) -> Any:
    return np.float64(costs[_index(labels[p]), p]) - costs[alpha, p]


@_inline
def _pays(saving: float, wins_ties: bool) -> bool:
    return (saving > 0) | (wins_ties & (saving == 0))


@_inline
def _pulls(
    weights: Any, offsets: Any, links: np.ndarray, labels: np.ndarray, free: np.ndarray, p: int, alpha: int
) -> tuple[Any, Any]:
    """The units saved on p's edges by switching it: alone, and once all its free neighbours have."""
    label, link = labels[p], links[p]
    alone = together = 0
    for k in range(8):
        if link >> k & 1:
            q = _index(np.intp(p) + offsets[k])
            weight = _weight(weights, k, p, q)
            pull = np.intp(labels[q] == alpha) - np.intp(labels[q] == label)
            alone += weight * pull
            together += weight * max(pull, 2 * np.intp(free[q]) - 1)
    return alone, together


@strict_jit
def _weight(weights: Any, k: int, p: int, q: int) -> Any:
    """Of the edge from p along offsets[k] to q. With one weight, sums of these compile to integer counts."""
    if weights is None:
        return 1
    return np.float64(weights[k & 3, p if k < 4 else q])


@_inline
def _collect(labels: np.ndarray, free: np.ndarray, out: np.ndarray, count: int, p: int, alpha: int) -> int:
    """Free p and append it to `out`, unless it has α or is free. A branch here would be mispredicted."""
    new = (labels[p] != alpha) & (free[p] == 0)
    free[p] |= new
    out[_index(count)] = p
    return count + new


@_inline
def _mark(free: np.ndarray, pixels: np.ndarray, value: int) -> None:
    for pixel in pixels:
        free[_index(pixel)] = value
