"""The pyramid's network in Numba. At the finest level, 16 pixels go through every layer in cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.cpu.products import LANES, fetch, four_products, larger, store_four
from torchtex._kernels.cpu.simd import interleave, load, splat
from torchtex._tiles import ceil_div, even_side, tiles

HALF = LANES // 2
# The units of a large image's second level would fill 100 MB of fresh memory, so the finest two go in strips.
STRIP_PIXELS, FEWEST_ROWS = 1 << 17, 16  # of the finest level, and of the third


def perceptron(finest: Tensor, coarser: list[Tensor], layers: list[Tensor], outputs: Tensor) -> Any:
    if finest.dtype != torch.float32:
        return NotImplemented
    first, *others = (layer.detach().numpy() for layer in layers)
    levels = [maps.detach().numpy() for maps in (finest, *coarser)]
    weights = np.split(first[:-1], np.cumsum([maps.shape[1] for maps in levels[:-1]]))
    # The bias enters once, at the coarsest level.
    firsts = [np.vstack([own, first[-1] * (own is weights[-1])]) for own in weights]
    packed = [_packed([own, *others] if own is firsts[0] else [own]) for own in firsts]
    coarse = np.empty((0, 0, 0, 0), np.float32)
    for level in reversed(range(2, len(levels))):
        coarse = _level(levels[level], coarse, *packed[level])
    _, _, height, width = finest.shape
    rows = ceil_div(height, 4)
    side = even_side(rows, max(STRIP_PIXELS // (4 * width), FEWEST_ROWS)) if finest.numel() else 1
    for (core,), (padded,), (inner,) in tiles([rows], [side], 1):
        units = np.ascontiguousarray(coarse[:, padded])
        for level in reversed(range(min(len(levels), 2))):
            units = _level(levels[level][:, :, _times(padded, 4 >> level)], units, *packed[level])
        units = units[:, _times(inner, 4), : outputs.shape[1], 1 : width + 1]
        outputs[:, :, _times(core, 4)] = torch.from_numpy(units).transpose(1, 2)


def _level(
    maps: np.ndarray, coarse: np.ndarray, rows: np.ndarray, biases: np.ndarray, sizes: np.ndarray
) -> Any:
    count, depth, height, width = maps.shape
    # Rows have room for a last vector, and for a copy of the pixel at each end.
    result = np.empty((count, height, sizes[-1, 1], width + LANES), np.float32)
    features = np.ascontiguousarray(maps).reshape(count, depth, height * width)
    cost = width * int(sizes.prod(1).sum()) // 8
    run_parallel(_apply, count * height, features, coarse, rows, biases, sizes, result, item_cost=cost)
    return result


def _times(span: slice, factor: int) -> slice:
    return slice(factor * span.start, factor * span.stop)


def _packed(layers: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit's row of weights and its bias, the layers padded to fours; and each layer's shape."""
    sizes = np.array([(len(layer) - 1, -(-layer.shape[1] // 4) * 4) for layer in layers])
    rows = np.zeros((sizes[:, 1].sum(), sizes[:, 0].max()), np.float32)
    biases, top = np.zeros(len(rows), np.float32), 0
    for layer, (inputs, units) in zip(layers, sizes, strict=True):
        used = slice(top, top + layer.shape[1])
        rows[used, :inputs], biases[used], top = layer[:-1].T, layer[-1], top + units
    return rows, biases, sizes


@jit
def _apply(
    maps: np.ndarray,
    coarse: np.ndarray,
    rows: np.ndarray,
    biases: np.ndarray,
    sizes: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, outputs, pitch = result.shape
    _, coarse_height, summed, coarse_pitch = coarse.shape
    width, depth = pitch - LANES, maps.shape[1]
    # One pixel's inputs, then the units of each layer in turn.
    values, origin = np.empty((depth + len(rows)) * LANES, np.float32), np.zeros(depth, np.float32)
    for item in range(start, stop):
        image, y = item // height, item % height
        near = image * coarse_height + y // 2
        far = image * coarse_height + min(max(y // 2 + 2 * (y % 2) - 1, 0), coarse_height - 1)
        near, far = near * summed * coarse_pitch, far * summed * coarse_pitch
        for x in range(0, width, LANES):
            fetch(maps, image, y * width + x, origin, values)
            inputs, top = 0, 0
            for layer in range(len(sizes)):
                for row in range(top, top + sizes[layer, 1], 4):
                    a, b, c, d = four_products(
                        values, inputs * LANES, LANES, rows, biases, row, sizes[layer, 0]
                    )
                    if row < summed:
                        at = row * coarse_pitch + x // 2
                        a += _doubled(coarse, near + at, far + at)
                        b += _doubled(coarse, near + at + coarse_pitch, far + at + coarse_pitch)
                        c += _doubled(coarse, near + at + 2 * coarse_pitch, far + at + 2 * coarse_pitch)
                        d += _doubled(coarse, near + at + 3 * coarse_pitch, far + at + 3 * coarse_pitch)
                    if layer < len(sizes) - 1:
                        store_four(
                            values, (depth + row) * LANES, LANES, _relu(a), _relu(b), _relu(c), _relu(d)
                        )
                    else:
                        store_four(result, (item * outputs + row - top) * pitch + 1 + x, pitch, a, b, c, d)
                inputs, top = depth + top, top + sizes[layer, 1]
        for unit in range(outputs):
            result[image, y, unit, 0] = result[image, y, unit, 1]
            result[image, y, unit, width + 1] = result[image, y, unit, width]


@inline_jit
def _relu(vector: Any) -> Any:
    return larger(vector, splat(0, LANES))


@inline_jit
def _doubled(coarse: np.ndarray, near: int, far: int) -> Any:
    """The pixels between two padded rows, a quarter of the way from `near` to `far`."""
    three = splat(3, HALF)
    left = three * load(coarse, near, HALF) + load(coarse, far, HALF)
    middle = three * load(coarse, near + 1, HALF) + load(coarse, far + 1, HALF)
    right = three * load(coarse, near + 2, HALF) + load(coarse, far + 2, HALF)
    return interleave(three * middle + left, three * middle + right) * splat(1 / 16, LANES)
