import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from sklearn import metrics as oracle

from torchtex.metrics import accuracy, confusion_matrix, matched_accuracy, mean_iou, score_labels


def test_confusion_and_iou_agree_with_scikit_learn(device):
    values = torch.tensor([0, 85, 170, 2**31 - 1, 2**40])
    result, truth = values[torch.randint(5, (3, 20, 30))], values[torch.randint(4, (3, 20, 30))]
    flat = truth.flatten(), result.flatten()
    result, truth = result.to(device), truth.to(device)
    for confusion in confusion_matrix(result, truth), sum(map(confusion_matrix, result, truth)):
        assert confusion.labels.tolist() == values.tolist()
        assert (confusion.matrix == oracle.confusion_matrix(*flat)).all()
        assert list(confusion.iou.values()) == pytest.approx(oracle.jaccard_score(*flat, average=None))
    assert accuracy(result, truth) == pytest.approx(oracle.accuracy_score(*flat))
    assert mean_iou(result, truth) == pytest.approx(oracle.jaccard_score(*flat, average="macro"))


def test_ignored_pixels_are_left_out_and_are_no_class():
    result, truth = torch.tensor([[1, 1, 9, 2, 2, -1]]), torch.tensor([[9, 1, 1, -1, 2, 2]])
    scores = score_labels(result, truth, ignore=9).scores()
    assert (scores["pixels"], scores["accuracy"], scores["iou"]) == (4, 0.5, {1: 0.5, 2: 0.5})


def test_a_cluster_may_bear_the_ignored_value():
    assert matched_accuracy(torch.tensor([[0, 0, 1, 1]]), torch.tensor([[2, 2, 0, 1]]), ignore=0) == 1


def test_scores_of_no_pixels_are_nan_and_add_nothing():
    nothing = score_labels(torch.zeros(2, 2).long(), torch.full((2, 2), -1))
    assert all(math.isnan(nothing.scores()[name]) for name in ("accuracy", "mean_iou", "matched_accuracy"))
    assert (nothing + nothing + score_labels(torch.eye(2).long(), torch.ones(2, 2).long())).scores()[
        "accuracy"
    ] == 0.5


@pytest.mark.parametrize(
    ("found", "true", "side"), [(3, 7, 6), (7, 3, 20), (40, 40, 12), (60, 50, 40), (1, 1, 3)]
)
def test_best_matching_agrees_with_the_assignment_solver(found, true, side):
    for _ in range(10):
        result, truth = torch.randint(found, (side, side)), torch.randint(true, (side, side))
        table = oracle.cluster.contingency_matrix(truth.flatten(), result.flatten())
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        assert matched_accuracy(result, truth) == best / side**2
        names = confusion_matrix(result, truth).best_matching()
        assert len(set(names.values())) == len(names)
        assert sum(((result == old) & (truth == new)).sum() for old, new in names.items()) == best


def test_each_image_has_its_own_matching():
    truth = torch.tensor([[0, 1]])
    scores = (score_labels(truth, truth) + score_labels(1 - truth, truth)).scores()
    assert (scores["accuracy"], scores["matched_accuracy"]) == (0.5, 1)


def test_homogeneous_and_border_pixels_by_hand():
    truth = (torch.arange(10) >= 5).long().expand(5, 10)
    counts = score_labels((torch.arange(10) >= 7).long().expand(5, 10), truth, window=3)
    assert counts.homogeneous.tolist() == [15, 18]  # rows 1-3 of columns 1-3 and 6-8; column 6 is wrong
    assert counts.border.tolist() == [5, 10]  # columns 4 and 5


@pytest.mark.parametrize("window", [1, 2, 5, 8, 41])
def test_pixel_groups_follow_their_definition(window):
    truth = torch.randint(-1, 3, (3, 3)).repeat_interleave(7, 0).repeat_interleave(9, 1)
    truth[torch.rand(truth.shape) < 0.02] = 7
    result = torch.randint(3, truth.shape)
    homogeneous, border = [], []
    for (y, x), label in np.ndenumerate(truth.numpy()):
        top, left = y - window // 2, x - window // 2
        near = truth[max(top, 0) : top + window, max(left, 0) : left + window]
        if label >= 0:
            sizes, right = near[near >= 0].bincount(), int(result[y, x] == label)
            homogeneous += [right] * bool(near.numel() == window**2 and sizes.max() == sizes.sum())
            border += [right] * bool(10 * sizes.max() <= 9 * sizes.sum())
    counts = score_labels(result, truth, window=window)
    assert counts.homogeneous.tolist() == [sum(homogeneous), len(homogeneous)]
    assert counts.border.tolist() == [sum(border), len(border)]


def test_bad_arguments():
    labels = torch.zeros(2, 3).long()
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(3, 2\)"):
        accuracy(labels, labels.T)
    with pytest.raises(TypeError, match="result must hold integers"):
        accuracy(labels.float(), labels)
    with pytest.raises(ValueError, match="window must be from 1"):
        score_labels(labels, labels, window=0)
    with pytest.raises(ValueError, match="differ in window: 3 and 5"):
        score_labels(labels, labels, window=3) + score_labels(labels, labels, window=5)


def test_importing_loads_no_compiler_or_solver():
    code = "import sys; from torchtex.metrics import *; assert not {'numba', 'maxflow'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("low", [-3, -1, 0, 55, 2**63 - 9])
@pytest.mark.parametrize("run", [1, 45])
def test_small_and_large_values_are_counted_alike(low, run):
    """Values up to 62 index a table, in blocks that may hold one pair. One beyond sends all to the hash."""
    values = torch.randint(8, (2, 101, 137 // run)).repeat_interleave(run, 2) + low
    for last in low, low + 8:
        values[0, -1, -1] = last
        result, truth = values
        pairs, pixels = values[:, truth != -1].unique(dim=1, return_counts=True)
        found = confusion_matrix(result, truth)
        cells = zip(found.result.tolist(), found.truth.tolist(), found.pixels.tolist(), strict=True)
        assert sorted(cells) == list(zip(*pairs.tolist(), pixels.tolist(), strict=True))
