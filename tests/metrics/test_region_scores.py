import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn import metrics as oracle

from torchtex.metrics import matched_accuracy, score_regions, ucm_boundaries, ucm_regions


def runs(*lengths):
    """One row of regions of these lengths."""
    return torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))[None]


def test_pri_and_voi_agree_with_scikit_learn(device):
    result, truths = torch.randint(5, (12, 17)), torch.randint(3, (3, 12, 17))
    scores = score_regions(result.to(device), truths.to(device)).scores()
    flat = result.flatten()
    nats = [
        entropy(flat.bincount()) + entropy(true.bincount()) - 2 * oracle.mutual_info_score(true, flat)
        for true in truths.flatten(1)
    ]
    assert scores["pri"] == pytest.approx(
        np.mean([oracle.rand_score(true, flat) for true in truths.flatten(1)])
    )
    assert scores["voi"] == pytest.approx(np.mean(nats) / math.log(2))


def test_consistency_errors_and_covering_by_hand():
    scores = score_regions(runs(2, 2, 4), runs(4, 2, 2)).scores()  # each refines the other in one half
    assert (scores["gce"], scores["lce"], scores["covering"]) == (0.25, 0, 0.5)
    scores = score_regions(runs(3, 1), runs(2, 2)).scores()
    assert scores["gce"] == pytest.approx(min(2 * 1 / 3 + 2 / 3, 1 / 2 + 1 / 2) / 4)
    assert scores["lce"] == pytest.approx(1 / 2 / 4)
    assert scores["covering"] == pytest.approx((2 / 3 + 1 / 2) / 2)


def test_scales_give_dataset_image_and_region_optima():
    scales = [runs(2, 2, 2, 2), runs(4, 4)]
    scores = (score_regions(scales, runs(4, 4)) + score_regions(scales, runs(2, 2, 4))).scores()
    assert (scores["scale"], scores["covering"]) == (2, (8 + 6) / 16)
    assert (scores["covering_ois"], scores["covering_best"]) == ((8 + 6) / 16, 1)
    scores = (score_regions(scales, scales[0]) + score_regions(scales, scales[1])).scores()
    assert (scores["covering"], scores["covering_ois"], scores["pri_ois"], scores["voi_ois"]) == (
        0.75,
        1,
        1,
        0,
    )


@pytest.mark.parametrize(
    ("result", "truth", "expected"),
    [
        (runs(8, 12), runs(10, 10), [2, 0, 0, 0, 0]),  # exactly 80% counts
        (runs(5, 5, 10), runs(10, 10), [1, 1, 0, 0, 0]),
        (runs(20), runs(10, 10), [0, 0, 1, 0, 0]),
        (runs(4, 16), runs(10, 10), [0, 0, 0, 2, 2]),
        (runs(9, 1), runs(10), [0, 1, 0, 0, 0]),  # the split fits better than the correct pair
    ],
)
def test_hoover_by_hand(result, truth, expected):
    assert score_regions(result, truth, overlaps=[]).hoover[0, 0].tolist() == expected


def hoover_by_definition(table, overlap):
    true_area, found_area = table.sum(1), table.sum(0)
    of_true, of_found = table / true_area[:, None], table / found_area
    readings = [(0, [t], [f]) for t, f in np.argwhere((of_true >= overlap) & (of_found >= overlap))]
    readings += [(1, [t], np.flatnonzero(row >= overlap)) for t, row in enumerate(of_found)]
    readings += [(2, np.flatnonzero(column >= overlap), [f]) for f, column in enumerate(of_true.T)]
    ranked = []
    for kind, trues, founds in readings:
        if kind == 0 or len(trues) + len(founds) > 2:
            shared = table[np.ix_(trues, founds)].sum()
            fits = shared / true_area[trues].sum(), shared / found_area[founds].sum()
            if min(fits) >= overlap:
                ranked.append((-sum(fits), kind, {*trues}, {*founds}))
    counts, missed, noise = [0, 0, 0], set(range(len(true_area))), set(range(len(found_area)))
    for _, kind, trues, founds in sorted(ranked, key=lambda reading: reading[:2]):
        if trues <= missed and founds <= noise:
            counts[kind] += 1
            missed, noise = missed - trues, noise - founds
    return [*counts, len(missed), len(noise)]


@given(st.integers(0, 10**6))
def test_hoover_follows_its_definition(seed):
    random = np.random.default_rng(seed)
    result, truth = (torch.from_numpy((random.random((1, 400)) < 0.08).cumsum(1)) for _ in range(2))
    counts = score_regions(result, truth)
    table = oracle.cluster.contingency_matrix(truth[0], result[0])
    assert counts.hoover[0].tolist() == [hoover_by_definition(table, overlap) for overlap in counts.overlaps]


def test_hoover_rates_are_shares_of_the_regions():
    counts = score_regions(runs(10, 2, 2, 16), runs(10, 10, 10), overlap=0.77)
    assert [counts.scores()[name] for name in ("correct", "missed", "noise")] == [1 / 3, 2 / 3, 3 / 4]
    assert counts.hoover_curves()["under_segmented"][[0, -1]].tolist() == [1 / 3, 0]


@pytest.mark.parametrize("size", [(1, 1), (4, 5)])
def test_single_regions_agree_perfectly(size):
    scores = score_regions(torch.zeros(size).long(), torch.full(size, 7)).scores()
    names = ["covering", "pri", "correct", "voi", "gce", "lce"]
    assert [scores[name] for name in names] == [1, 1, 1, 0, 0, 0]


def test_ignored_pixels_are_left_out():
    result, truth = torch.randint(3, (6, 9)), torch.randint(3, (6, 9))
    truth[:, 6:] = 255
    expected = score_regions(result[:, :6], truth[:, :6]).scores()
    nothing = score_regions(result, torch.full_like(truth, -1))
    assert math.isnan(nothing.scores()["pri"])
    assert (nothing + score_regions(result, truth, ignore=255)).scores() == pytest.approx(expected)


def test_connected_pieces_can_be_the_regions():
    assert score_regions(runs(2, 2, 2) % 2, runs(2, 2, 2)).scores()["voi"] == pytest.approx(2 / 3)
    assert score_regions(runs(2, 2, 2) % 2, runs(2, 2, 2), connected=True).scores()["voi"] == 0


def test_a_hundred_thousand_regions_with_huge_labels():
    pixels = torch.arange(400_000).reshape(400, 1000)
    result, truth = 2**31 - pixels // 2, (pixels // 4) << 32
    scores = score_regions(result, truth).scores()
    assert (scores["covering"], scores["voi"], scores["over_segmented"]) == (0.5, 1, 1)
    assert matched_accuracy(result, truth) == 0.5


def test_a_contour_map_merges_at_or_under_the_threshold():
    ucm2 = torch.zeros(5, 7)
    ucm2[:, 2], ucm2[:, 4] = 0.5, 0.7
    assert [labels[0].tolist() for labels in ucm_regions(ucm2, 3)] == [[1, 2, 3], [1, 1, 2], [1, 1, 1]]
    assert ucm_boundaries(ucm2)[0].tolist() == pytest.approx([0.5, 0.7, 0])


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"above 0\.5"):
        score_regions(runs(2), runs(2), overlap=0.5)
    with pytest.raises(ValueError, match="each hold a label map"):
        score_regions(runs(2), [])
    with pytest.raises(TypeError, match=r"result must be a torch\.Tensor"):
        score_regions(runs(2).numpy(), runs(2))
    with pytest.raises(ValueError, match=r"2H \+ 1"):
        ucm_boundaries(torch.zeros(4, 5))
