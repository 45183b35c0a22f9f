"""The five kinds of region of Hoover et al. 1996, as Chang et al. 1999 (2.6) use them."""

import numpy as np

from torchtex._kernels.cpu import strict_jit

# Of the parts inside a region: their number, the pixels that they share with it, and their whole area.
_PARTS, _FILLED, _SPREAD = range(3)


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
    major = np.array(
        [i for i, both in enumerate(shared) if 2 * both > min(true_areas[true[i]], found_areas[found[i]])]
    )
    true, found, shared = true[major], found[major], shared[major]
    true_area, found_area = true_areas[true], found_areas[found]
    of_true, of_found = shared / true_area, shared / found_area
    splits, merges = np.zeros((len(true_areas), 3)), np.zeros((len(found_areas), 3))
    for row, overlap in enumerate(overlaps):
        pieces, members = np.flatnonzero(of_found >= overlap), np.flatnonzero(of_true >= overlap)
        _gather(splits, true, shared, found_area, pieces)
        _gather(merges, found, shared, true_area, members)
        correct = 0
        for i in pieces:
            if of_true[i] < overlap:  # readings can clash only at a correct pair
                continue
            t, f = true[i], found[i]
            split, merge = _fit(splits, t, true_area[i], overlap), _fit(merges, f, found_area[i], overlap)
            is_correct = of_true[i] + of_found[i] >= max(split, merge)
            correct += is_correct
            if is_correct or split < merge:
                splits[t, _PARTS] = 0
            if is_correct or split >= merge:
                merges[f, _PARTS] = 0
        over, split_parts = _collect(splits, true, true_area, pieces, overlap)
        under, merged_parts = _collect(merges, found, found_area, members, overlap)
        counts[row, 0], counts[row, 1], counts[row, 2] = correct, over, under
        counts[row, 3] = len(true_areas) - correct - over - merged_parts
        counts[row, 4] = len(found_areas) - correct - under - split_parts
    return counts


@strict_jit
def _gather(
    groups: np.ndarray, whole: np.ndarray, shared: np.ndarray, area: np.ndarray, inside: np.ndarray
) -> None:
    """Add up the parts that lie `inside` each whole region."""
    for i in inside:
        groups[whole[i], _PARTS] += 1
        groups[whole[i], _FILLED] += shared[i]
        groups[whole[i], _SPREAD] += area[i]


@strict_jit
def _fit(groups: np.ndarray, region: int, area: float, overlap: float) -> float:
    """The sum of the two overlaps of a region that two or more parts fill. Else 0."""
    filled = groups[region, _FILLED]
    if groups[region, _PARTS] > 1 and filled / area >= overlap:
        return filled / area + filled / groups[region, _SPREAD]
    return 0.0


@strict_jit
def _collect(
    groups: np.ndarray, whole: np.ndarray, area: np.ndarray, inside: np.ndarray, overlap: float
) -> tuple[int, int]:
    """How many regions their parts fill, and how many those parts are. It empties `groups`."""
    regions = parts = 0
    for i in inside:
        if _fit(groups, whole[i], area[i], overlap):
            regions, parts = regions + 1, parts + int(groups[whole[i], _PARTS])
        groups[whole[i], _PARTS] = groups[whole[i], _FILLED] = groups[whole[i], _SPREAD] = 0
    return regions, parts
