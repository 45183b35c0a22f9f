"""One-to-one matching of boundary pixels: the most pairs within a radius, then the least total distance.

This is the Hungarian method, kept optimal while result pixels come and go from one threshold to the next,
so the work follows the pixels that change. Every pixel has a price of at least 0. The prices of two
neighbours sum to at least the worth of pairing them, and to exactly that if they are paired. The matching
is optimal when unpaired pixels cost 0.

Pixels are numbered in bands of rows and from the left within each, the result's and then the truth's.
`before[side, band, x]` is the number of a band's first pixel at or after x, so a pixel's neighbours lie in a
few ranges and no edge is stored.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from torchtex._kernels.cpu import jit
from torchtex._kernels.loops.thinning import pack, unpack

STEPS_PER_PIXEL = 100  # distances are whole numbers of these, so that ties are exact
_PAIR = 1 << 60  # the worth of any pair, above all sums of distances
_ABSENT = 1 << 61  # the price of a pixel that is not in the current map
_NONE = -1
_Y, _X, _PRICE, _MATE, _SLACK, _PARENT, _RANK = range(7)


def match(maps: np.ndarray, truths: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Match packed `(T, H, words)` maps to each of the packed `(N, H, words)` truths.

    Returns the `(T,)` pairs summed over truths, and the packed pixels that some truth pairs. Between equally
    good pixels the first in reading order wins, so a map's outcome does not depend on the maps before it.
    """
    height, width = maps.shape[1], 64 * maps.shape[2]
    band = max(int(radius) // 2, 1)
    before = np.empty((2, -(-height // band), width + 1), np.int32)
    results = _number(unpack(np.bitwise_or.reduce(maps)), before[0], 0, band)
    results[np.argsort(results[:, _Y], kind="stable"), _RANK] = np.arange(len(results))
    dy, dx = np.ogrid[: min(int(radius) + band, height), : min(int(radius) + 1, width)]
    distance = np.sqrt(dy**2 + dx**2)
    reach = (distance <= radius).sum(1)[: int(radius) + 1] - 1
    worth = _PAIR - np.rint(STEPS_PER_PIXEL * distance).astype(np.int64) * len(results)
    worth[distance > radius] = -_PAIR
    pairs, paired = np.zeros(len(maps), np.int64), np.zeros_like(maps)
    for truth in truths:
        nodes = np.concatenate([results, _number(unpack(truth), before[1], len(results), band)])
        near = pack(_within_reach(nodes[len(results) :], reach, height, width))
        _follow(maps, near, nodes, len(results), before, band, reach, worth, pairs, paired)
    return pairs, paired


def closeness(points: np.ndarray, target: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian of each pixel's distance to `target`, cut at 6σ, in reading order. Both maps are packed."""
    before = np.empty((len(target), 64 * target.shape[1] + 1), np.int32)
    sources = _number(unpack(points), before, 0, 1)
    return _closeness(sources, _number(unpack(target), before, 0, 1), before, sigma)


@jit
def _number(mask: np.ndarray, before: np.ndarray, first: int, band: int) -> np.ndarray:
    """Fill `before`, and return a row of state for each pixel of the mask."""
    nodes = np.zeros((mask.sum(), 7), np.int64)
    count = 0
    for index in range(len(before)):
        for x in range(mask.shape[1]):
            before[index, x] = first + count
            for y in range(index * band, min(index * band + band, len(mask))):
                if mask[y, x]:
                    nodes[count, _Y], nodes[count, _X] = y, x
                    count += 1
        before[index, -1] = first + count
    return nodes


@jit
def _closeness(sources: np.ndarray, targets: np.ndarray, before: np.ndarray, sigma: float) -> np.ndarray:
    weights, limit = np.zeros(len(sources)), 36 * sigma**2
    for source in range(len(sources)):
        y, x = sources[source, _Y], sources[source, _X]
        best, dy = limit, 0
        while dy**2 < best and dy < len(before):
            for row in (y - dy, y + dy):
                if 0 <= row < len(before):
                    after = before[row, x]
                    for other in range(max(after - 1, before[row, 0]), min(after + 1, before[row, -1])):
                        best = min(best, dy**2 + (targets[other, _X] - x) ** 2)
            dy += 1
        if best < limit:
            weights[source] = np.exp(-best / (2 * sigma**2))
    return weights


@jit
def _within_reach(nodes: np.ndarray, reach: np.ndarray, height: int, width: int) -> np.ndarray:
    near = np.zeros((height, width), np.bool_)
    for node in range(len(nodes)):
        y, x = nodes[node, _Y], nodes[node, _X]
        for row in range(max(y - len(reach) + 1, 0), min(y + len(reach), height)):
            near[row, max(x - reach[abs(row - y)], 0) : x + reach[abs(row - y)] + 1] = True
    return near


@jit
def _follow(
    maps: np.ndarray,
    near: np.ndarray,
    nodes: np.ndarray,
    results: int,
    before: np.ndarray,
    band: int,
    reach: np.ndarray,
    worth: np.ndarray,
    pairs: np.ndarray,
    paired: np.ndarray,
) -> None:
    """Take one truth through all the maps. Only the pixels `near` it matter."""
    nodes[:results, _PRICE], nodes[results:, _PRICE] = _ABSENT, 0
    nodes[:, _MATE], nodes[:, _SLACK] = _NONE, _ABSENT
    queue, arrivals = np.empty(len(nodes), np.int64), np.empty(results, np.int64)
    for level in range(len(maps)):
        count = 0
        for y in range(maps.shape[1]):
            for word in range(maps.shape[2]):
                changes = maps[level, y, word] ^ (maps[level - 1, y, word] if level else np.uint64(0))
                changes &= near[y, word]
                while changes:
                    bit: int = trailing_zeros(changes)
                    node = before[0, y // band, 64 * word + int(np.int64(bit))]
                    while nodes[node, _Y] != y:
                        node += 1
                    changes &= changes - np.uint64(1)
                    if nodes[node, _PRICE] == _ABSENT:
                        # Shuffled: in reading order, each arrival would push along the line behind it.
                        place = (node * 2654435761 >> 8) % (count + 1)
                        arrivals[count] = arrivals[place]
                        arrivals[place] = node
                        count += 1
                        continue
                    if nodes[node, _MATE] != _NONE:
                        nodes[nodes[node, _MATE], _MATE] = _NONE
                    nodes[node, _PRICE], nodes[node, _MATE] = _ABSENT, _NONE
        # True pixels that lost their mates keep their prices for now, so a line that moved finds them fast.
        for node in arrivals[:count]:
            nodes[node, _PRICE] = _PAIR
            _settle(node, nodes, results, before, band, reach, worth, queue)
        for node in range(results, len(nodes)):
            if nodes[node, _MATE] == _NONE and nodes[node, _PRICE]:
                _settle(node, nodes, results, before, band, reach, worth, queue)
        for mate in nodes[results:, _MATE]:
            if mate != _NONE:
                y, x = nodes[mate, _Y], nodes[mate, _X]
                paired[level, y, x >> 6] |= np.uint64(1) << np.uint64(x & 63)
                pairs[level] += 1


@jit
def _settle(
    root: int,
    nodes: np.ndarray,
    results: int,
    before: np.ndarray,
    band: int,
    reach: np.ndarray,
    worth: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Pair an unpaired `root`, or bring its price to 0, by Dijkstra's search on alternating paths.

    A path ends at an unpaired pixel of the other side, or at one of the root's side whose price falls to 0.
    `queue[:done]` holds the other side's pixels that the search has passed, and `queue[done:seen]` its front.
    """
    side = 1 if root < results else 0
    bands, width = before.shape[1], before.shape[2] - 1
    best, end = nodes[root, _PRICE], _NONE
    node, slack, done, seen = root, 0, 0, 0
    while True:
        y, x = nodes[node, _Y], nodes[node, _X]
        base = slack + nodes[node, _PRICE]
        if base < best:
            best, end = base, nodes[node, _MATE]
        for index in range(max(y - len(reach) + 1, 0) // band, min((y + len(reach) - 1) // band + 1, bands)):
            dx = reach[max(index * band - y, y - (index * band + band - 1), 0)]
            for other in range(
                before[side, index, max(x - dx, 0)], before[side, index, min(x + dx + 1, width)]
            ):
                # Only the result's pixel has a rank, in reading order. Subtracting it breaks ties.
                rank = nodes[node, _RANK] + nodes[other, _RANK]
                gain = worth[abs(nodes[other, _Y] - y), abs(nodes[other, _X] - x)] - rank
                cost = base + nodes[other, _PRICE] - gain
                if cost < min(best, nodes[other, _SLACK]):
                    nodes[other, _PARENT] = node
                    if nodes[other, _MATE] == _NONE:
                        best, end = cost, other
                        continue
                    if nodes[other, _SLACK] == _ABSENT:
                        queue[seen] = other
                        seen += 1
                    nodes[other, _SLACK] = cost
        least, slack, nearest = slack, best, _NONE
        for place in range(seen - 1, done - 1, -1):
            if nodes[queue[place], _SLACK] < slack:
                slack, nearest = nodes[queue[place], _SLACK], place
                if slack == least:  # none can be nearer, and many are as near
                    break
        if nearest == _NONE:
            break
        queue[done], queue[nearest] = queue[nearest], queue[done]
        node = nodes[queue[done], _MATE]
        done += 1

    nodes[root, _PRICE] -= best
    for place in range(seen):
        other = queue[place]
        rise = max(best - nodes[other, _SLACK], 0)
        nodes[other, _PRICE] += rise
        nodes[nodes[other, _MATE], _PRICE] -= rise
        nodes[other, _SLACK] = _ABSENT
    if end != _NONE and nodes[end, _MATE] != _NONE:
        nodes[nodes[end, _MATE], _MATE] = _NONE
    while end != _NONE:
        node = nodes[end, _PARENT]
        nodes[end, _MATE] = node
        nodes[node, _MATE], end = end, nodes[node, _MATE]
