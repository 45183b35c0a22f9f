"""Measures of how two partitions agree, whatever their regions are called."""

from collections.abc import Callable

import numpy as np

from torchtex.metrics.confusion import Confusion
from torchtex.metrics.counts import ratio


class Overlaps:
    """For each pair of regions that meet: their numbers from 0, and the area that they share.

    Regions are numbered in the order that they first appear, so a truth keeps its numbers against any result.
    """

    def __init__(self, confusion: Confusion) -> None:
        from torchtex._kernels.loops.overlaps import errors_and_best_ious
        from torchtex._kernels.loops.pairs import renumber

        self.truth, self.result = renumber(confusion.truth), renumber(confusion.result)
        self.shared = confusion.pixels.astype(np.float64)
        self.pixels = self.shared.sum()
        self.truth_areas = np.bincount(self.truth, self.shared)
        self.result_areas = np.bincount(self.result, self.shared)
        self.cells = self.truth, self.result, self.shared, self.truth_areas, self.result_areas
        self._global_error, self._local_error, self._best_ious = errors_and_best_ious(*self.cells)

    def consistency_errors(self) -> tuple[float, float]:
        """The global and the local consistency error (Martin et al. 2001; Haddad 2007, 4.4.1)."""
        return self._global_error / self.pixels, self._local_error / self.pixels

    def rand_index(self) -> float:
        """The share of pixel pairs that both join or both part."""
        return 1 - ratio(self._excess(lambda areas: areas), self.pixels * (self.pixels - 1), empty=0)

    def variation_of_information(self) -> float:
        """In bits (Meilă 2005)."""
        return self._excess(np.log2) / self.pixels

    def covered(self) -> np.ndarray:
        """Each true region's area times its best IoU with a result region (Arbeláez et al. 2011)."""
        return self._best_ious * self.truth_areas

    def hoover(self, overlaps: np.ndarray) -> np.ndarray:
        """`(len(overlaps), 5)` correct, over-segmented, under-segmented, missed and noise instances."""
        from torchtex._kernels.loops.hoover import hoover_counts

        return hoover_counts(*self.cells, overlaps)

    def _excess(self, weight: Callable[[np.ndarray], np.ndarray]) -> float:
        """Over the pixels, the `weight` of the area of each one's two regions, less twice their overlap's."""
        true, found, shared = (
            (areas * weight(areas)).sum() for areas in (self.truth_areas, self.result_areas, self.shared)
        )
        return true + found - 2 * shared
