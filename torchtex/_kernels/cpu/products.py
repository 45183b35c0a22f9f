"""Small matrix products for Numba kernels: 16 pixels against 4 rows at a time, in registers."""

from typing import Any

import numpy as np

from torchtex._kernels.cpu import inline_jit
from torchtex._kernels.cpu.simd import load, splat, store, where_less

LANES = 16
BLOCK = 256  # pixels in an item of work


@inline_jit
def fetch(features: np.ndarray, image: int, first: int, origin: np.ndarray, vectors: np.ndarray) -> None:
    """Fill `vectors` `(depth, LANES)` with those from the pixel `first` on, measured from `origin`."""
    _, depth, pixels = features.shape
    if first + LANES <= pixels:
        for d in range(depth):
            at = (image * depth + d) * pixels + first
            store(vectors, d * LANES, load(features, at, LANES) - splat(origin[d], LANES))
    else:
        for at in range(depth * LANES):
            vectors[at] = (
                features[image, at // LANES, min(first + at % LANES, pixels - 1)] - origin[at // LANES]
            )


@inline_jit
def four_products(
    vectors: np.ndarray, at: int, step: int, rows: np.ndarray, offsets: np.ndarray, first: int, depth: int
) -> tuple[Any, Any, Any, Any]:
    """`offsets + rows @ vectors` for four rows from `first`, and `depth` vectors `step` apart from `at`."""
    i, j, k, m = np.uintp(first), np.uintp(first + 1), np.uintp(first + 2), np.uintp(first + 3)
    a, b = splat(offsets[i], LANES), splat(offsets[j], LANES)
    c, d = splat(offsets[k], LANES), splat(offsets[m], LANES)
    for feature in range(depth):
        x = load(vectors, at + feature * step, LANES)
        a += x * splat(rows[i, feature], LANES)
        b += x * splat(rows[j, feature], LANES)
        c += x * splat(rows[k, feature], LANES)
        d += x * splat(rows[m, feature], LANES)
    return a, b, c, d


@inline_jit
def store_four(array: np.ndarray, at: int, step: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(array, at, a)
    store(array, at + step, b)
    store(array, at + 2 * step, c)
    store(array, at + 3 * step, d)


@inline_jit
def larger(first: Any, second: Any) -> Any:
    """The first, if either is NaN."""
    return where_less(first, second, second, first)
