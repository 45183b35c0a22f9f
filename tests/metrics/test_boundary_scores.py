import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.morphology import thin

from torchtex._kernels.loops import thinning
from torchtex.metrics import BoundaryCounts, f_measure, label_boundaries, score_boundaries

seeds = st.integers(0, 10**6)


def columns(*places):
    """Vertical lines in a 60 x 80 image, whose diagonal is 100."""
    lines = torch.zeros(60, 80, dtype=torch.bool)
    lines[:, list(places)] = True
    return lines


def blobs(random, shape):
    field = ndimage.gaussian_filter(random.random(shape), random.uniform(0, 2))
    return (field - field.min()) / (np.ptp(field) + 1e-9)


@given(seeds, st.sampled_from([1, 5, 63, 64, 65, 128, 130]), st.floats(0, 0.7))
def test_thinning_agrees_with_scikit_image(seed, width, level):
    mask = blobs(np.random.default_rng(seed), (seed % 30 + 1, width)) >= level
    assert (thinning.unpack(thinning.thin(thinning.pack(mask)), width) == thin(mask)).all()


def solve(detected, truths, radius):
    """The four counts, by a dense assignment for each truth."""
    points, pairs, paired = np.argwhere(detected), 0, set()
    for truth in truths:
        distance = cdist(points, np.argwhere(truth))
        cost = np.rint(100 * distance) * len(points) + np.arange(len(points))[:, None] - 1e11
        rows, columns = linear_sum_assignment(np.where(distance <= radius, cost, 0))
        near = rows[distance[rows, columns] <= radius]
        pairs, paired = pairs + len(near), paired | {*near}
    return [pairs, truths.sum(), len(paired), len(points)]


@given(seeds, st.floats(0.01, 0.1), st.booleans())
def test_every_threshold_agrees_with_the_assignment_solver(seed, tolerance, thinned):
    random = np.random.default_rng(seed)
    strength = blobs(random, (12, 70))
    truths = np.stack([thin(blobs(random, strength.shape) > 0.55) for _ in range(3)])
    counts = score_boundaries(
        torch.from_numpy(strength), torch.from_numpy(truths), thresholds=7, tolerance=tolerance, thin=thinned
    )
    maps = [(thin if thinned else np.array)(strength >= k / 8) for k in range(1, 8)]
    assert counts.pixels.T.tolist() == [solve(m, truths, tolerance * math.hypot(12, 70)) for m in maps]


def test_a_double_line_is_matched_once(device):
    counts = score_boundaries(columns(19, 22).to(device), columns(20).to(device), tolerance=0.02)
    assert counts.pixels[:, 0].tolist() == [60, 60, 60, 120]
    assert counts.scores()["ods"] == pytest.approx(2 / 3)


def test_recall_sums_over_annotators_and_precision_needs_only_one():
    counts = score_boundaries(columns(10, 30, 70), [columns(10, 50), columns(10, 30)])
    assert counts.pixels[:, 0].tolist() == [180, 240, 120, 180]


@pytest.mark.parametrize(
    ("method", "shift", "expected"),
    [("bsds", 2, 1), ("bsds", 3, 0), ("hard", 0, 1), ("hard", 1, 0), ("soft", 1, math.exp(-0.5))],
)
def test_methods_on_a_shifted_line(method, shift, expected):
    counts = score_boundaries(columns(20 + shift), columns(20), method=method, tolerance=0.02)
    assert counts.scores()["ods"] == pytest.approx(expected)


def test_soft_counts_agree_with_a_distance_transform():
    result, truths = torch.rand(60, 80) < 0.01, torch.rand(2, 60, 80) < 0.02

    def near(mask):
        return torch.from_numpy(np.exp(-(ndimage.distance_transform_edt(~mask) ** 2) / 8))

    counts = score_boundaries(result, truths, method="soft", tolerance=0.04, thin=False)
    expected = [(near(result) * truths).sum(), truths.sum(), near(truths.any(0))[result].sum(), result.sum()]
    assert counts.pixels[:, 0] == pytest.approx([float(value) for value in expected])


def test_curves_ois_and_ap_by_hand():
    truth = columns(10, 30)
    first = score_boundaries(0.9 * columns(10) + 0.5 * columns(30), truth, thresholds=2)
    second = score_boundaries(0.9 * truth + 0.5 * columns(50, 70), truth, thresholds=2)
    total = first + second
    assert total.curves()["recall"].tolist() == [1, 0.75]
    assert total.curves()["precision"].tolist() == [2 / 3, 1]
    scores = total.scores()
    assert scores["ois"] == 1
    assert scores["ap"] == pytest.approx(0.01 * 26 * (1 + 2 / 3) / 2)


def test_ods_may_lie_between_thresholds():
    pixels = np.array([[10, 2], [10, 10], [2, 10], [10, 10]])
    scores = BoundaryCounts(np.array([0.25, 0.75]), "bsds", 0.0075, pixels, pixels[:, 0]).scores()
    assert (scores["ods"], scores["threshold"]) == pytest.approx((0.6, 0.5), abs=0.003)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_strength_equal_to_the_threshold_is_detected(dtype):
    counts = score_boundaries(columns(10).to(dtype) * 51 / 255, columns(10))
    assert counts.pixels[3, 18:21].tolist() == [60, 60, 0]


@pytest.mark.parametrize("method", ["bsds", "hard", "soft"])
@pytest.mark.parametrize(("found", "true"), [((), ()), ((), (5,)), ((5,), ())])
def test_an_empty_side_scores_zero(method, found, true):
    scores = score_boundaries(columns(*found).float(), columns(*true), method=method).scores()
    assert (scores["ods"], scores["ois"], scores["ap"]) == (0, 0, 0)


def test_ignored_pixels_count_on_neither_side():
    assert score_boundaries(columns(10, 50), columns(10, 70), ignored=columns(50, 70)).scores()["ods"] == 1


def test_boundaries_of_labels_lie_left_of_the_border(device):
    labels = (torch.arange(80, device=device) > 20).long().expand(60, 80)
    assert torch.equal(label_boundaries(labels), columns(20).to(device))
    assert torch.equal(label_boundaries(labels.T), columns(20).T.to(device))


def test_f_measure_weighs_as_the_thesis_does():
    assert [f_measure(0.5, 1.0, alpha) for alpha in (0, 0.5, 1)] == pytest.approx([0.5, 2 / 3, 1])


@pytest.mark.parametrize(
    ("result", "truth", "options", "message"),
    [
        (columns(1) * 255.0, columns(1), {}, r"in \[0, 1\], got 0 to 255"),
        (columns(1) * math.nan, columns(1), {}, "got nan"),
        (columns(1).long(), columns(1), {}, "label_boundaries"),
        (columns(1), columns(1).long(), {}, "truth must be boolean"),
        (columns(1), columns(1).T, {}, r"\(60, 80\) and \(80, 60\)"),
        (columns(1), [], {}, "must not be empty"),
        (columns(1).float(), columns(1), {"thresholds": 0}, "thresholds must be from 1"),
        (columns(1), columns(1), {"tolerance": 2}, "share of the diagonal"),
        (columns(1), columns(1), {"method": "fuzzy"}, "method must be one of"),
    ],
)
def test_bad_arguments(result, truth, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        score_boundaries(result, truth, **options)
