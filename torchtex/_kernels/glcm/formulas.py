"""The statistics of a symmetric co-occurrence matrix (Haralick et al., 1973; Conners et al., 1984).

One text serves tables and maps on every back end, so it keeps to what NumPy, PyTorch, Numba and Triton share.
"""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as library

HARALICK = (
    "asm",
    "contrast",
    "dissimilarity",
    "homogeneity",
    "correlation",
    "variance",
    "entropy",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
)
STATISTICS = ("mean", *HARALICK, "cluster_shade", "cluster_prominence")
SUMS = 14  # the arguments of `statistics`


def statistics(
    pairs: float,
    gaps: float,
    gaps2: float,
    closeness: float,
    origin: float,
    sums: float,
    sums2: float,
    sums3: float,
    sums4: float,
    shares: float,
    cell_information: float,
    level_information: float,
    sum_information: float,
    gap_information: float,
) -> tuple:
    """The `STATISTICS`, with entropies in nats, from totals over some `pairs` of levels (i, j).

    `gaps` and `gaps2` total the powers of |i - j|, and `closeness` 1 / (1 + (i - j)²). `sums` to `sums4`
    total the powers of i + j - `origin`. `shares` totals the share p of the matrix in each pair's cell.
    An information totals -ln p, for the share of the pair's cell, of either level, of its sum or of its gap.
    """
    each = 1 / pairs
    contrast, centre = gaps2 * each, sums * each
    # Whole numbers cancel exactly, so these are 0 where nothing varies.
    sum_variance = (pairs * sums2 - sums * sums) * each * each
    difference_variance = (pairs * gaps2 - gaps * gaps) * each * each
    variance = (sum_variance + contrast) / 4
    entropy, level_entropy = cell_information * each, level_information * each
    mutual = 2 * level_entropy - entropy
    mutual = mutual * (mutual > 0)
    return (
        (origin + centre) / 2,
        shares * each,
        contrast,
        gaps * each,
        closeness * each,
        1 - contrast / (2 * variance + (contrast == 0)),
        variance,
        entropy,
        origin + centre,
        sum_variance,
        sum_information * each,
        difference_variance,
        gap_information * each,
        0 - mutual / (level_entropy + (level_entropy == 0)),
        library.sqrt(1 - library.exp(-2.8853900817779268 * mutual)),  # 2 / ln 2: Haralick's is in bits
        (sums3 - centre * (3 * sums2 - 2 * centre * sums)) * each,
        (sums4 - centre * (4 * sums3 - centre * (6 * sums2 - 3 * centre * sums))) * each,
    )


def statistics_in(module: ModuleType) -> Callable[..., Any]:
    """`statistics`, with the `sqrt` and `exp` of this module."""
    return FunctionType(statistics.__code__, {"__name__": __name__, "library": module})
