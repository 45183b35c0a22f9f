"""Scores for class labels (Haddad 2007, 4.4.1 and 7.1)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._checks import check_integer
from torchtex.metrics.confusion import UNLABELLED, Confusion, confusion_matrix, cross, label_arrays
from torchtex.metrics.counts import SETTING, Counts, ratio

MAX_WINDOW = 1001


@dataclass(frozen=True, eq=False)
class LabelCounts(Counts):
    """`homogeneous` and `border` hold (right, all) pixels. `matched` is the right ones after renaming."""

    window: int = field(metadata=SETTING)
    confusion: Confusion
    homogeneous: np.ndarray
    border: np.ndarray
    matched: int

    def scores(self) -> dict[str, Any]:
        pixels = int(self.confusion.pixels.sum())
        return {
            "accuracy": self.confusion.accuracy,
            "homogeneous_accuracy": ratio(*self.homogeneous),
            "border_accuracy": ratio(*self.border),
            "matched_accuracy": ratio(self.matched, pixels),
            "mean_iou": self.confusion.mean_iou,
            "pixels": pixels,
            "iou": self.confusion.iou,
        }


def score_labels(
    result: Tensor, truth: Tensor, *, window: int = 25, ignore: int | None = None
) -> LabelCounts:
    """Count all the label scores of `(H, W)` labels. Pixels whose truth is -1 or `ignore` are left out.

    A pixel is homogeneous if its `window` lies in the image and in one class, and on a border if no class
    has more than 90% of the window's labelled pixels.
    """
    from torchtex._kernels.loops.majority import majority

    check_integer(window, "window", 1, MAX_WINDOW)
    found, true = label_arrays(result, truth, ignore)
    labelled, right = true != UNLABELLED, found == true
    largest, total = majority(true, labelled, window)
    inside = np.zeros_like(labelled)
    inside[tuple(slice(window // 2, max(side - (window - 1) // 2, 0)) for side in true.shape)] = True
    homogeneous, border = (
        np.array([np.count_nonzero(group & right), np.count_nonzero(group)])
        for group in (labelled & inside & (largest == total), labelled & (10 * largest <= 9 * total))
    )
    confusion = cross(found, true, ignore)
    return LabelCounts(window, confusion, homogeneous, border, confusion.matched_pixels())


def accuracy(result: Tensor, truth: Tensor, *, ignore: int | None = None) -> float:
    """The share of labelled pixels that are right, in `(H, W)` or `(B, H, W)` labels."""
    return confusion_matrix(result, truth, ignore=ignore).accuracy


def mean_iou(result: Tensor, truth: Tensor, *, ignore: int | None = None) -> float:
    """Intersection over union, averaged over the classes in `(H, W)` or `(B, H, W)` labels."""
    return confusion_matrix(result, truth, ignore=ignore).mean_iou


def matched_accuracy(result: Tensor, truth: Tensor, *, ignore: int | None = None) -> float:
    """Accuracy of `(H, W)` labels after the best one-to-one renaming, for unsupervised results."""
    confusion = cross(*label_arrays(result, truth, ignore))
    return ratio(confusion.matched_pixels(), confusion.pixels.sum())
