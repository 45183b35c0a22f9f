"""Results and truth to scores."""

from functools import partial

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from skimage.metrics import variation_of_information
from sklearn import metrics as sklearn_metrics
from torch import Tensor

import torchtex
from benchmarks.speed import calls, inputs
from benchmarks.speed.agreement import Check
from benchmarks.speed.inputs import array
from benchmarks.speed.table import (
    CLASSES,
    GROWTH,
    ONE_SIZE,
    TO_4096,
    Case,
    Contest,
    Peer,
    in_pytorch,
    operator,
)
from torchtex import metrics


def counted(result: Tensor, truth: Tensor, classes: int) -> Tensor:
    """Unlike ours, it must be told the classes, and they must be small numbers."""
    return torch.add(result, truth, alpha=classes).flatten().bincount(minlength=classes**2).view(classes, -1)


@operator("confusion_matrix", "Confusion", sizes=TO_4096, batched=True, vary={"classes": CLASSES})
def confusion_matrix(at: Case, classes: int = 5) -> Contest:
    result, truth = inputs.labels(at, classes), inputs.truth(at, classes)
    peers = {
        "scikit-learn": Peer(
            partial(sklearn_metrics.confusion_matrix, array(truth).ravel(), array(result).ravel())
        ),
        **in_pytorch(counted, result, truth, classes, compiled=False),
    }
    return Contest(partial(calls.dense_confusion, result, truth), peers, operations=2)


def plain_accuracy(result: Tensor, truth: Tensor) -> float:
    labelled = truth != -1
    return float(((result == truth) & labelled).count_nonzero() / labelled.count_nonzero())


def plain_iou(result: Tensor, truth: Tensor) -> float:
    matrix = counted(result, truth, 5)
    return float((matrix.diag() / (matrix.sum(0) + matrix.sum(1) - matrix.diag())).mean())


def plain_matching(result: Tensor, truth: Tensor) -> float:
    matrix = array(counted(result, truth, 5))
    return float(matrix[linear_sum_assignment(matrix, maximize=True)].sum() / matrix.sum())


for name, plain in (
    ("accuracy", plain_accuracy),
    ("mean_iou", plain_iou),
    ("matched_accuracy", plain_matching),
):

    @operator(name, sizes=TO_4096)
    def one_score(at: Case, name: str = name, plain=plain) -> Contest:
        pair = inputs.labels(at, 5)[0], inputs.truth(at, 5)[0]
        return Contest(partial(getattr(metrics, name), *pair), in_pytorch(plain, *pair, compiled=False))


@operator("score_labels", "LabelCounts")
def score_labels(at: Case) -> Contest:
    return Contest(
        partial(calls.scores, metrics.score_labels, inputs.labels(at, 5)[0], inputs.truth(at, 5)[0])
    )


def squares(at: Case, cells: int, shift: float) -> Tensor:
    """`cells` x `cells` labels, moved by `shift` of a square."""
    rows, columns = ((torch.arange(side) * cells / side + shift).long() % cells for side in at.size)
    return (rows[:, None] * cells + columns).to(at.device)


def region_contest(result: Tensor, truth: Tensor) -> Contest:
    """All our scores, with labels near 2³¹, against one score of each peer, with labels from 0."""
    arrays = array(result), array(truth)
    peers = {
        "scikit-image": Peer(
            partial(variation_of_information, *arrays),
            check=Check(lambda ours, theirs: abs(ours["voi"] - theirs.sum()), 1e-6),
        ),
        "scikit-learn": Peer(
            partial(sklearn_metrics.rand_score, *map(np.ravel, arrays)),
            check=Check(lambda ours, theirs: abs(ours["pri"] - theirs), 1e-6),
        ),
    }
    return Contest(partial(calls.scores, metrics.score_regions, 2**31 - 1 - result, 2**31 - 1 - truth), peers)


@operator("score_regions", "RegionCounts", sizes=TO_4096)
def score_regions(at: Case) -> Contest:
    return region_contest(inputs.labels(at, 16)[0], inputs.truth(at, 16)[0])


@operator("score_regions, 100,489 regions", sizes=((512, 512), (647, 649), (1024, 1024), (2048, 2048)))
def score_many_regions(at: Case) -> Contest:
    return region_contest(squares(at, 317, 0.37), squares(at, 317, 0))


@operator("score_boundaries", "BoundaryCounts", "f_measure", sizes=GROWTH[1:], once=True)
def score_boundaries(at: Case) -> Contest:
    """At 99 thresholds, against five truths. A match's radius is a share of the diagonal, so it grows."""
    broad = inputs.strengths(at)
    hierarchy = torchtex.region_hierarchy(broad[0])
    truths = [metrics.label_boundaries(hierarchy.cut(threshold=level / 10)) for level in range(1, 6)]
    return Contest(
        partial(calls.scores, metrics.score_boundaries, torchtex.suppress_non_maxima(broad)[0], truths)
    )


@operator("label_boundaries")
def label_boundaries(at: Case) -> Contest:
    return Contest(partial(metrics.label_boundaries, inputs.labels(at, 5)[0]))


def contour_map(at: Case) -> Tensor:
    return inputs.strengths(Case((2 * at.size[0] + 1, 2 * at.size[1] + 1), device=at.device))[0]


@operator("ucm_regions", sizes=ONE_SIZE, wraps="SciPy")
def ucm_regions(at: Case) -> Contest:
    return Contest(partial(calls.listed, metrics.ucm_regions, contour_map(at), 9))


@operator("ucm_boundaries", sizes=ONE_SIZE)
def ucm_boundaries(at: Case) -> Contest:
    return Contest(partial(metrics.ucm_boundaries, contour_map(at)))
