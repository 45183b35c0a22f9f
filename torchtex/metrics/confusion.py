"""The table of overlaps between two labellings, from which all label and region scores follow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_integer, check_labels
from torchtex.metrics.counts import Counts, ratio

UNLABELLED = -1
MAX_DENSE_LABELS = 4096


@dataclass(frozen=True, eq=False)
class Confusion(Counts):
    """A sparse confusion matrix: `pixels[i]` pixels of class `truth[i]` got the label `result[i]`."""

    truth: np.ndarray
    result: np.ndarray
    pixels: np.ndarray

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        pairs = np.hstack([(self.truth, self.result), (other.truth, other.result)])
        distinct, index = np.unique(pairs, axis=1, return_inverse=True)
        pixels = np.bincount(index.ravel(), np.concatenate([self.pixels, other.pixels]))
        return type(self)(distinct[0], distinct[1], pixels.astype(np.int64))

    @cached_property
    def labels(self) -> np.ndarray:
        """The values in the truth or the result, sorted."""
        return np.union1d(self.truth, self.result)

    @property
    def matrix(self) -> np.ndarray:
        """`(K, K)` pixels. Rows are true classes and columns are results, in the order of `labels`."""
        count = len(self.labels)
        if count > MAX_DENSE_LABELS:
            raise ValueError(f"a dense confusion matrix has at most {MAX_DENSE_LABELS} labels, got {count}")
        matrix = np.zeros((count, count), np.int64)
        matrix[self.labels.searchsorted(self.truth), self.labels.searchsorted(self.result)] = self.pixels
        return matrix

    @property
    def accuracy(self) -> float:
        return ratio(self.pixels[self.truth == self.result].sum(), self.pixels.sum())

    @property
    def iou(self) -> dict[int, float]:
        """Intersection over union of each class in the truth or the result."""
        rows, columns = self.labels.searchsorted(self.truth), self.labels.searchsorted(self.result)
        shared = np.bincount(rows, self.pixels * (rows == columns), len(self.labels))
        both = np.bincount(np.concatenate([rows, columns]), np.tile(self.pixels, 2), len(self.labels))
        scores = zip(self.labels.tolist(), (shared / (both - shared)).tolist(), strict=True)
        return {label: score for label, score in scores if label != UNLABELLED}

    @property
    def mean_iou(self) -> float:
        scores = self.iou
        return ratio(sum(scores.values()), len(scores))

    def best_matching(self) -> dict[int, int]:
        """The one-to-one renaming of result labels to true classes that gets the most pixels right."""
        from scipy.sparse import csr_array, eye_array, hstack
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        named = self.result != UNLABELLED
        results, rows = np.unique(self.result[named], return_inverse=True)
        truths, columns = np.unique(self.truth[named], return_inverse=True)
        if not len(results):
            return {}
        # Each label has a spare column, worth no pixels, so that a full matching exists.
        gains = csr_array((self.pixels[named] + 1.0, (rows, columns)))
        gains = hstack([gains, eye_array(len(results))], format="csr")
        rows, columns = min_weight_full_bipartite_matching(gains, maximize=True)
        real = columns < len(truths)
        return dict(zip(results[rows[real]].tolist(), truths[columns[real]].tolist(), strict=True))

    def matched_pixels(self) -> int:
        """The pixels that are right under `best_matching`."""
        names = self.best_matching()
        cells = zip(self.truth.tolist(), self.result.tolist(), self.pixels.tolist(), strict=True)
        return sum(pixels for truth, result, pixels in cells if names.get(result) == truth)


def confusion_matrix(result: Tensor, truth: Tensor, *, ignore: int | None = None) -> Confusion:
    """Cross two `(H, W)` or `(B, H, W)` labellings. Pixels whose truth is -1 or `ignore` are left out."""
    axes = "B, H, W" if isinstance(truth, Tensor) and truth.ndim > 2 else "H, W"
    return cross(*label_arrays(result, truth, ignore, axes))


def label_arrays(
    result: Tensor, truth: Tensor, ignore: int | None, axes: str = "H, W"
) -> tuple[np.ndarray, np.ndarray]:
    """Both as int64 arrays of one shape, with `ignore` turned into -1."""
    check_labels(truth, "truth", axes)
    check_labels(result, "result", axes)
    if result.shape != truth.shape:
        raise ValueError(
            f"result and truth must have one shape, got {(*result.shape,)} and {(*truth.shape,)}"
        )
    first, second = (labels.to("cpu", torch.int64).contiguous().numpy() for labels in (result, truth))
    if ignore is None:
        return first, second
    check_integer(ignore, "ignore", -(2**63), 2**63 - 1)
    return np.where(first == ignore, UNLABELLED, first), np.where(second == ignore, UNLABELLED, second)


def cross(result: np.ndarray, truth: np.ndarray) -> Confusion:
    from torchtex._kernels.pairs_cpu import count_pairs

    table = count_pairs(truth.ravel(), result.ravel())
    return Confusion(*table[table[:, 0] != UNLABELLED].T.copy())
