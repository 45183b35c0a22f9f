"""Where a region's pairs lie: where its runs meet its runs shifted by a step. No label is looked up."""

from typing import Any

import numpy as np

from torchtex._kernels.cpu import inline_jit, strict_jit


@strict_jit
def scratch(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Room for the spans and the segments of any of the regions."""
    most = np.diff(bounds).max()
    return np.empty((most, 5), np.int64), np.empty((2 * most, 2), np.int64)


@inline_jit
def locate(runs: np.ndarray, shape: Any, spans: np.ndarray) -> int:
    """Fill `spans` with each run's start, stop, slice, row and its line's start. Returns their length."""
    _, height, width = shape
    size = 0
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        line = start // width
        spans[run, 0], spans[run, 1], spans[run, 4] = start, stop, line * width
        spans[run, 2], spans[run, 3] = divmod(line, height)
        size += stop - start
    return size


@inline_jit
def find_segments(spans: np.ndarray, shape: Any, step: np.ndarray, segments: np.ndarray) -> tuple[int, int]:
    """List the stretches of voxels whose partners are the region's too. Returns how many, and the offset."""
    depth, height, width = shape
    deeper, down, across = step[0], step[1], step[2]
    offset = (deeper * height + down) * width + across
    found = partner = 0
    for run in range(len(spans)):
        if not (0 <= spans[run, 2] + deeper < depth and 0 <= spans[run, 3] + down < height):
            continue
        start = max(spans[run, 0], spans[run, 4] - across) + offset
        stop = min(spans[run, 1], spans[run, 4] + width - across) + offset
        while partner < len(spans) and spans[partner, 1] <= start:
            partner += 1
        other = partner
        while start < stop and other < len(spans) and spans[other, 0] < stop:
            segments[found, 0] = max(start, spans[other, 0]) - offset
            segments[found, 1] = min(stop, spans[other, 1]) - offset
            found += 1
            other += 1
    return found, offset
