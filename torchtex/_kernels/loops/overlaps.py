"""The measures of two partitions that need each pair of regions' areas, in one pass with no temporaries."""

import numpy as np

from torchtex._kernels.cpu import strict_jit


@strict_jit
def errors_and_best_ious(
    true: np.ndarray, found: np.ndarray, shared: np.ndarray, true_areas: np.ndarray, found_areas: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The sums under the global and the local consistency error, and each true region's best IoU.

    Regions `true[i]` and `found[i]` share `shared[i]` pixels.
    """
    of_true = of_found = local = 0.0
    best = np.zeros(len(true_areas))
    for i, both in enumerate(shared):
        true_area, found_area = true_areas[true[i]], found_areas[found[i]]
        first, second = both * (1 - both / true_area), both * (1 - both / found_area)
        of_true, of_found, local = of_true + first, of_found + second, local + min(first, second)
        best[true[i]] = max(best[true[i]], both / (true_area + found_area - both))
    return min(of_true, of_found), local, best
