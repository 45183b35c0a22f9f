"""The table of overlaps between two labellings, from which all label and region scores follow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_integer, check_labels
from torchtex.metrics.counts import SETTING, Counts, ratio

UNLABELLED = -1
MAX_DENSE_LABELS = 4096


@dataclass(frozen=True, eq=False)
class Confusion(Counts):
    """A sparse confusion matrix: `pixels[i]` pixels of class `truth[i]` got the label `result[i]`."""

    ignore: int = field(metadata=SETTING)
    truth: np.ndarray
    result: np.ndarray
    pixels: np.ndarray

    def __add__(self, other: Self) -> Self:
        from torchtex._kernels.loops.pairs import renumber

        if type(other) is not type(self):
            return NotImplemented
        self.check_settings(other)
        truth, result, pixels = np.hstack([(part.truth, part.result, part.pixels) for part in (self, other)])
        cells = renumber(truth, result)
        merged = np.zeros((3, cells.max(initial=-1) + 1), np.int64)
        merged[:2, cells] = truth, result
        np.add.at(merged[2], cells, pixels)
        return type(self)(self.ignore, *merged)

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
        return {label: score for label, score in scores if label not in (UNLABELLED, self.ignore)}

    @property
    def mean_iou(self) -> float:
        scores = self.iou
        return ratio(sum(scores.values()), len(scores))

    def best_matching(self) -> dict[int, int]:
        """The one-to-one renaming of result labels to true classes that gets the most pixels right."""
        cells = self._matched_cells()
        return dict(zip(self.result[cells].tolist(), self.truth[cells].tolist(), strict=True))

    def matched_pixels(self) -> int:
        """The pixels that are right under `best_matching`."""
        return int(self.pixels[self._matched_cells()].sum())

    def _matched_cells(self) -> np.ndarray:
        from torchtex._kernels.loops.assignment import heaviest_matching
        from torchtex._kernels.loops.pairs import renumber

        weights = self.pixels * (self.result != UNLABELLED)
        return heaviest_matching(renumber(self.truth), renumber(self.result), weights)


def confusion_matrix(result: Tensor, truth: Tensor, *, ignore: int | None = None) -> Confusion:
    """Cross two `(H, W)` or `(B, H, W)` labellings. Pixels whose truth is -1 or `ignore` are left out."""
    axes = "B, H, W" if isinstance(truth, Tensor) and truth.ndim > 2 else "H, W"
    return cross(*label_arrays(result, truth, ignore, axes), ignore)


def label_arrays(
    result: Tensor, truth: Tensor, ignore: int | None, axes: str = "H, W"
) -> tuple[np.ndarray, np.ndarray]:
    """Both as int64 arrays of one shape, with the truth's `ignore` turned into -1."""
    check_labels(truth, "truth", axes)
    check_labels(result, "result", axes)
    if result.shape != truth.shape:
        raise ValueError(
            f"result and truth must have one shape, got {(*result.shape,)} and {(*truth.shape,)}"
        )
    found, true = (labels.to("cpu", torch.int64).contiguous().numpy() for labels in (result, truth))
    if ignore is None:
        return found, true
    check_integer(ignore, "ignore", -(2**63), 2**63 - 1)
    return found, np.where(true == ignore, UNLABELLED, true)


def cross(result: np.ndarray, truth: np.ndarray, ignore: int | None = None) -> Confusion:
    """The cells come in the order that they first appear."""
    from torchtex._kernels.loops.pairs import count_pairs

    table = count_pairs(truth.ravel(), result.ravel())
    labelled = table[0] != UNLABELLED
    return Confusion(
        UNLABELLED if ignore is None else ignore, *(table if labelled.all() else table[:, labelled])
    )
