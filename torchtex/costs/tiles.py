"""Scoring any batch in bounded memory."""

import math

from torch import Tensor

from torchtex.costs.scorer import Scorer

GRID = 32  # tiles start on multiples of this, so that the cells of every level line up
CPU_FLOATS, GPU_FLOATS = 1 << 27, 1 << 30
CACHED_PIXELS = 1 << 18  # small images are scored together on the CPU, up to this many pixels


def score_in_tiles(scorer: Scorer, batch: Tensor) -> Tensor:
    """`scorer(batch)`, a few images at a time, and large images in tiles with a margin of their radius."""
    count, _, height, width = batch.shape
    stride, margin = scorer.setting.stride, -(-scorer.radius // GRID) * GRID
    pixels = (CPU_FLOATS if batch.is_cpu else GPU_FLOATS) // scorer.floats_a_pixel
    together = max((min(pixels, CACHED_PIXELS) if batch.is_cpu else pixels) // (height * width), 1)
    if 0 < count <= together and height * width <= pixels:
        return scorer(batch)
    longest = (
        max(height, width)
        if height * width <= pixels
        else max(math.isqrt(pixels) - 2 * margin, 2 * margin, 256)
    )
    rows, columns = (math.ceil(side / math.ceil(side / longest) / GRID) * GRID for side in (height, width))
    costs = batch.new_empty(count, scorer.classes, -(-height // stride), -(-width // stride))
    for first in range(0, count, together):
        images = slice(first, first + together)
        for top in range(0, height, rows):
            for left in range(0, width, columns):
                y, x = max(top - margin, 0), max(left - margin, 0)
                tile = scorer(batch[images, :, y : top + rows + margin, x : left + columns + margin])
                tile = tile[..., (top - y) // stride :, (left - x) // stride :]
                place = costs[images, :, top // stride :, left // stride :]
                place[..., : rows // stride, : columns // stride] = tile[
                    ..., : rows // stride, : columns // stride
                ]
    return costs
