"""Numba loops that choose the pixels of an expansion move and build its graph."""

from typing import NamedTuple

import numpy as np

from .cpu import strict_jit

_TIE = 2.0**-36
_TINY = 1e-300


class Grid(NamedTuple):
    costs: np.ndarray  # (C, N)
    weights: np.ndarray  # (K, N)
    offsets: np.ndarray  # (K,)
    links: np.ndarray  # (N,) bit k: the neighbour at +offsets[k] exists; bit 4 + k: the one at -offsets[k]
    labels: np.ndarray  # (N,)
    bar: np.ndarray  # (N,)
    free: np.ndarray  # (N,)
    nodes: np.ndarray  # (N,)
    share: float


@strict_jit
def pool_costs(costs, lowest, scale, cap, pooled):
    classes, height, width = costs.shape
    row = np.zeros(width + 1, costs.dtype)
    for y in range(0, height, 2):
        below = min(y + 1, height - 1)
        for c in range(classes):
            a, b, la, lb = costs[c, y], costs[c, below], lowest[y], lowest[below]
            for x in range(width):
                row[x] = min((a[x] - la[x]) / scale, cap)
            if below > y:
                for x in range(width):
                    row[x] += min((b[x] - lb[x]) / scale, cap)
            out = pooled[c, y // 2]
            for x in range(len(out)):
                out[x] = row[2 * x] + row[2 * x + 1]


@strict_jit
def prepare(grid, strength):
    costs, _, offsets, links, labels, bar, free, _, _ = grid
    size = len(labels)
    for p in range(size):
        bar[p] = costs[labels[p], p] - strength[p]
    edge = np.zeros(size, np.uint8)
    for k in range(len(offsets)):
        o = offsets[k]
        if o <= 0 or o >= size:
            continue
        a, b, l, ea, eb = labels[: size - o], labels[o:], links[: size - o], edge[: size - o], edge[o:]
        bit = np.uint8(1 << k)
        for p in range(size - o):
            ea[p] |= (a[p] != b[p]) & (l[p] & bit != 0)
        for p in range(size - o):
            eb[p] |= (a[p] != b[p]) & (l[p] & bit != 0)
    return edge


@strict_jit
def find_seeds(grid, alpha, out):
    cost, bar = grid.costs[alpha], grid.bar
    count = 0
    for start in range(0, len(bar), 32):
        a, b = cost[start : start + 32], bar[start : start + 32]
        found = 0
        for i in range(len(a)):
            found |= a[i] < b[i]
        if found:
            for i in range(len(a)):
                out[count] = start + i
                count += a[i] < b[i]
    return count


@strict_jit
def settle(grid, alpha, pixels, count, switched, done):
    costs, weights, offsets, links, labels, bar, free, _, _ = grid
    for i in range(count):
        free[pixels[i]] = 1
    while count:
        kept = 0
        for i in range(count):
            p = pixels[i]
            label = labels[p]
            total = least = most = 0.0
            for k in range(len(offsets)):
                for side in range(2):
                    if links[p] >> (k + 4 * side) & 1:
                        q = p - offsets[k] if side else p + offsets[k]
                        w = np.float64(weights[k, q if side else p])
                        now = np.int32(labels[q] == alpha) - np.int32(labels[q] == label)
                        total += w
                        least += w * now
                        most += w * (1 if free[q] else now)
            gain = np.float64(costs[label, p]) - costs[alpha, p] + (total * _TIE + _TINY) * (label - alpha)
            if gain + least > 0:
                bar[p] = costs[alpha, p] - grid.share * total
                labels[p] = alpha
                free[p] = 0
                switched[done] = p
                done += 1
            else:
                stays = gain + most > 0
                free[p] = stays
                pixels[kept] = p
                kept += stays
        settled, count = count - kept, kept
        if settled * 16 <= count:
            break
        pixels[:count] = pixels[:count][::-1].copy()
    return count, done


@strict_jit
def grow(grid, alpha, pixels, count, origins, rings, seed_rings):
    _, _, offsets, links, labels, _, free, _, _ = grid
    begin = 0
    if seed_rings == 0:
        begin = count
    for ring in range(rings):
        end = count
        for i in range(begin - (len(origins) if ring == 0 else 0), end):
            p = pixels[i] if i >= begin else origins[begin - 1 - i]
            for k in range(len(offsets)):
                for side in range(2):
                    if links[p] >> (k + 4 * side) & 1:
                        q = p - offsets[k] if side else p + offsets[k]
                        if labels[q] != alpha and not free[q]:
                            free[q] = 1
                            pixels[count] = q
                            count += 1
        begin = end
    return count


@strict_jit
def touching(grid, alpha, changed):
    costs, _, offsets, links, labels, bar, _, _, _ = grid
    keep = np.zeros(len(changed), np.bool_)
    for i, p in enumerate(changed):
        near = labels[p] == alpha or costs[alpha, p] < bar[p]
        for k in range(len(offsets)):
            for side in range(2):
                if links[p] >> (k + 4 * side) & 1:
                    near |= labels[p - offsets[k] if side else p + offsets[k]] == alpha
        keep[i] = near
    return changed[keep]


@strict_jit
def build(grid, alpha, pixels):
    costs, weights, offsets, links, labels, _, free, nodes, _ = grid
    for i, p in enumerate(pixels):
        nodes[p] = i
        free[p] = 1
    gains = np.empty(len(pixels))
    most = len(pixels) * len(offsets)
    tails, heads, capacities = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    edges = 0
    for i, p in enumerate(pixels):
        label = labels[p]
        total = gain = 0.0
        for k in range(len(offsets)):
            for side in range(2):
                if links[p] >> (k + 4 * side) & 1:
                    q = p - offsets[k] if side else p + offsets[k]
                    w = np.float64(weights[k, q if side else p])
                    total += w
                    if not free[q]:
                        gain += w * (np.int32(labels[q] == alpha) - np.int32(labels[q] == label))
                        continue
                    if labels[q] != label:
                        w /= 2
                        gain += w
                    if not side:
                        tails[edges], heads[edges], capacities[edges] = i, nodes[q], w
                        edges += 1
        gains[i] = np.float64(costs[label, p]) - costs[alpha, p] + (total * _TIE + _TINY) * (label - alpha) + gain
    for p in pixels:
        free[p] = 0
    return gains, tails[:edges], heads[:edges], capacities[:edges]
