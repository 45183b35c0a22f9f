"""The five kinds of region of Hoover et al. 1996, as Chang et al. 1999 (2.6) use them."""

import numpy as np

from torchtex.metrics.overlaps import Overlaps

KINDS = ("correct", "over_segmented", "under_segmented", "missed", "noise")


def hoover_counts(table: Overlaps, overlaps: np.ndarray) -> np.ndarray:
    """`(len(overlaps), 5)` instances of the `KINDS`. Overlaps are above one half.

    Where a correct pair is also part of a split or a merge, the reading with the highest mean of its two
    overlaps wins, and ties go to the earlier kind.
    """
    major = 2 * table.shared > np.minimum(table.truth_area, table.result_area)
    shared, true_area, found_area = table.shared[major], table.truth_area[major], table.result_area[major]
    # Arrays have a row per overlap and a column per pair of regions; regions are numbered anew in each row.
    overlap, rows = overlaps[:, None], np.arange(len(overlaps))[:, None]
    trues, founds = len(table.truth_areas), len(table.result_areas)
    true, found = rows * trues + table.truth[major], rows * founds + table.result[major]

    def group_fit(
        whole: np.ndarray, area: np.ndarray, parts: np.ndarray, part_area: np.ndarray
    ) -> np.ndarray:
        """How well two or more parts make up their whole; 0 for a pair in no such group."""
        count, filled, spread = (_totals(whole, parts * value) for value in (1.0, shared, part_area))
        enough = parts & (count > 1) & (filled / area >= overlap)
        return enough * (filled / area + filled / np.maximum(spread, 1))

    found_inside, true_inside = shared / found_area >= overlap, shared / true_area >= overlap
    pair = (found_inside & true_inside) * (shared / true_area + shared / found_area)
    split = group_fit(true, true_area, found_inside, found_area)
    merge = group_fit(found, found_area, true_inside, true_area)
    # Readings can clash only at a correct pair, and a group that loses there loses all its pairs.
    best = np.maximum(pair, np.maximum(split, merge))
    is_correct = (pair > 0) & (pair == best)
    is_split = (split > 0) & (_totals(true, (split > 0) & (is_correct | (split < best))) == 0)
    is_merge = (merge > 0) & (_totals(found, (merge > 0) & (is_correct | (split == best))) == 0)
    explained = is_correct | is_split | is_merge

    def regions(numbers: np.ndarray, count: int, chosen: np.ndarray) -> np.ndarray:
        return np.count_nonzero(
            np.bincount(numbers[chosen], minlength=len(rows) * count).reshape(-1, count), 1
        )

    counts = (
        is_correct.sum(1),
        regions(true, trues, is_split),
        regions(found, founds, is_merge),
        trues - regions(true, trues, explained),
        founds - regions(found, founds, explained),
    )
    return np.stack(counts, axis=1)


def _totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each element, the sum of `values` over its group."""
    return np.bincount(groups.ravel(), values.ravel())[groups]
