"""Measures of how two partitions agree, whatever their regions are called."""

import numpy as np

from torchtex.metrics.confusion import Confusion
from torchtex.metrics.counts import ratio


class Overlaps:
    """For each pair of regions that meet: their numbers from 0, their areas and the area that they share.

    Regions are numbered in the order that they first appear, so a truth keeps its numbers against any result.
    """

    def __init__(self, confusion: Confusion) -> None:
        from torchtex._kernels.pairs_cpu import renumber

        self.truth, self.result = renumber(confusion.truth), renumber(confusion.result)
        self.shared = confusion.pixels.astype(np.float64)
        self.pixels = self.shared.sum()
        self.truth_areas = np.bincount(self.truth, self.shared)
        self.result_areas = np.bincount(self.result, self.shared)
        self.truth_area, self.result_area = self.truth_areas[self.truth], self.result_areas[self.result]

    def consistency_errors(self) -> tuple[float, float]:
        """The global and the local consistency error (Martin et al. 2001; Haddad 2007, 4.4.1)."""
        errors = self.shared * (1 - self.shared / np.stack([self.truth_area, self.result_area]))
        return errors.sum(1).min() / self.pixels, errors.min(0).sum() / self.pixels

    def rand_index(self) -> float:
        """The share of pixel pairs that both join or both part."""
        disputed = (self.shared * (self.truth_area + self.result_area - 2 * self.shared)).sum()
        return 1 - ratio(disputed, self.pixels * (self.pixels - 1), empty=0)

    def variation_of_information(self) -> float:
        """In bits (Meilă 2005)."""
        return (
            self.shared * np.log2(self.truth_area * self.result_area / self.shared**2)
        ).sum() / self.pixels

    def covered(self) -> np.ndarray:
        """Each true region's area times its best IoU with a result region (Arbeláez et al. 2011)."""
        best = np.zeros(len(self.truth_areas))
        np.maximum.at(best, self.truth, self.shared / (self.truth_area + self.result_area - self.shared))
        return best * self.truth_areas

    def hoover(self, overlaps: np.ndarray) -> np.ndarray:
        """`(len(overlaps), 5)` correct, over-segmented, under-segmented, missed and noise instances."""
        from torchtex._kernels.hoover_cpu import hoover_counts

        return hoover_counts(
            self.truth, self.result, self.shared, self.truth_areas, self.result_areas, overlaps
        )
