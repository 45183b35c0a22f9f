"""The five kinds of region of Hoover et al. 1996, as Chang et al. 1999 (2.6) use them."""

import numpy as np

from torchtex._kernels.cpu import strict_jit


@strict_jit
def hoover_counts(
    true: np.ndarray,
    found: np.ndarray,
    shared: np.ndarray,
    true_areas: np.ndarray,
    found_areas: np.ndarray,
    overlaps: np.ndarray,
) -> np.ndarray:
    """Correct, over-segmented, under-segmented, missed and noise instances at each overlap above one half.

    Regions `true[i]` and `found[i]` share `shared[i]` pixels. Where a correct pair is also part of a split
    or a merge, the reading with the highest mean of its two overlaps wins; ties go to the earlier kind.
    """
    counts = np.zeros((len(overlaps), 5), np.int64)
    major = np.flatnonzero(2 * shared > np.minimum(true_areas[true], found_areas[found]))
    true, found, shared = true[major], found[major], shared[major]
    of_true, of_found = shared / true_areas[true], shared / found_areas[found]
    for row, overlap in enumerate(overlaps):
        pieces, members = of_found >= overlap, of_true >= overlap
        split, split_size = _groups(true, true_areas, found, found_areas, shared, pieces, overlap)
        merge, merge_size = _groups(found, found_areas, true, true_areas, shared, members, overlap)
        correct = 0
        for i in np.flatnonzero(pieces & members):  # readings can clash only at a correct pair
            t, f = true[i], found[i]
            if of_true[i] + of_found[i] >= max(split[t], merge[f]):
                correct += 1
                split_size[t] = merge_size[f] = 0
            elif split[t] >= merge[f]:
                merge_size[f] = 0
            else:
                split_size[t] = 0
        splits, merges = np.count_nonzero(split_size), np.count_nonzero(merge_size)
        counts[row, 0], counts[row, 1], counts[row, 2] = correct, splits, merges
        counts[row, 3] = len(true_areas) - correct - splits - merge_size.sum()
        counts[row, 4] = len(found_areas) - correct - merges - split_size.sum()
    return counts


@strict_jit
def _groups(
    whole: np.ndarray,
    whole_areas: np.ndarray,
    part: np.ndarray,
    part_areas: np.ndarray,
    shared: np.ndarray,
    inside: np.ndarray,
    overlap: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each region filled by two or more parts `inside` it: their fit and their number. Else 0."""
    filled, spread = np.zeros(len(whole_areas)), np.zeros(len(whole_areas))
    fits, sizes = np.zeros(len(whole_areas)), np.zeros(len(whole_areas), np.int64)
    for i in np.flatnonzero(inside):
        filled[whole[i]] += shared[i]
        spread[whole[i]] += part_areas[part[i]]
        sizes[whole[i]] += 1
    for region, area in enumerate(whole_areas):
        if sizes[region] > 1 and filled[region] / area >= overlap:
            fits[region] = filled[region] / area + filled[region] / spread[region]
        else:
            sizes[region] = 0
    return fits, sizes
