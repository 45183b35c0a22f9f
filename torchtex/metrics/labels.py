"""Scores for class labels (Haddad 2007, 4.4.1 and 7.1)."""

from torch import Tensor

from torchtex.metrics.confusion import confusion_matrix, cross, label_arrays
from torchtex.metrics.counts import ratio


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
