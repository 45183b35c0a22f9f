"""One scorer per kind of evaluation: its options, and how it turns a pair of files into counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from torchtex._checks import check_choice
from torchtex.files.folders import IMAGE_SUFFIXES, check_same_size
from torchtex.files.images import read_image
from torchtex.files.masks import Masks, StoredMask, as_label, mask_pages, read_masks, reconcile
from torchtex.files.matlab import read_bsds_result, read_bsds_truth
from torchtex.files.training import are_stacks
from torchtex.metrics.boundaries import BoundaryCounts, score_boundaries
from torchtex.metrics.contours import label_boundaries, mixed_corners, ucm_boundaries, ucm_regions
from torchtex.metrics.counts import threshold_values
from torchtex.metrics.labels import LabelCounts, score_labels
from torchtex.metrics.regions import RegionCounts, score_regions


@dataclass(frozen=True, kw_only=True)
class LabelScorer:
    suffixes: ClassVar = IMAGE_SUFFIXES
    counts: ClassVar = LabelCounts
    window: int = 25
    ignore: int | None = None

    def __call__(self, result_path: Path, truth_path: Path) -> LabelCounts:
        return reduce(add, map(self._score, _page_pairs(result_path, truth_path)))

    def _score(self, pages: tuple[StoredMask, StoredMask]) -> LabelCounts:
        (result, truth), colours, _ = reconcile(pages)
        return score_labels(result, truth, window=self.window, ignore=as_label(self.ignore, colours))


@dataclass(frozen=True, kw_only=True)
class RegionScorer:
    suffixes: ClassVar = (*IMAGE_SUFFIXES, ".mat")
    counts: ClassVar = RegionCounts
    thresholds: int = 99
    overlap: float = 0.8
    connected: bool = False
    ignore: int | None = None

    def __call__(self, result_path: Path, truth_path: Path) -> RegionCounts:
        levels = threshold_values(self.thresholds)
        if not (_is_mat(result_path) or _is_mat(truth_path)):
            counts = (
                self._score(_labels(reconcile([result])), _labels(reconcile([truth]), self.ignore))
                for result, truth in _page_pairs(result_path, truth_path)
            )
            return reduce(add, counts)
        result = read_bsds_result(result_path) if _is_mat(result_path) else _read_labels(result_path)
        truth = (
            read_bsds_truth(truth_path).segmentations
            if _is_mat(truth_path)
            else _read_labels(truth_path, self.ignore)
        )
        is_ucm = result.is_floating_point()
        check_same_size(result_path, ucm_boundaries(result) if is_ucm else result, truth_path, truth)
        if is_ucm:
            return replace(self._score(ucm_regions(result, self.thresholds), truth), scales=levels)
        return self._score(result, truth)

    def _score(self, result: Tensor | Iterable[Tensor], truth: Tensor) -> RegionCounts:
        return score_regions(
            result, truth, overlap=self.overlap, connected=self.connected, ignore=self.ignore
        )


@dataclass(frozen=True, kw_only=True)
class BoundaryScorer:
    suffixes: ClassVar = (*IMAGE_SUFFIXES, ".mat")
    counts: ClassVar = BoundaryCounts
    thresholds: int = 99
    labels: bool = False
    truth_as: str | None = None
    method: str = "bsds"
    tolerance: float = 0.0075
    thin: bool = True
    ignore: int | None = None

    def __call__(self, result_path: Path, truth_path: Path) -> BoundaryCounts:
        check_choice(self.truth_as, "truth_as", (None, "labels", "edges"))
        result, (truth, ignored) = self._result(result_path), self._truth(truth_path)
        check_same_size(result_path, result, truth_path, truth)
        if not self.labels and not _is_mat(result_path) and _looks_like_regions(result):
            raise ValueError(f"{result_path} holds regions, not strengths; for label maps, give --labels")
        return score_boundaries(
            result,
            truth,
            thresholds=self.thresholds,
            method=self.method,
            tolerance=self.tolerance,
            thin=self.thin,
            ignored=ignored,
        )

    def _result(self, path: Path) -> Tensor:
        if _is_mat(path):
            content = read_bsds_result(path)
            if content.is_floating_point():
                return ucm_boundaries(content)
            return torch.stack([label_boundaries(labels) for labels in content])
        if self.labels:
            return label_boundaries(_read_labels(path))
        image = read_image(path)
        if len(image) > 1 and (image != image[0]).any():
            raise ValueError(f"{path} is in colour, so it holds no strengths; for label maps, give --labels")
        return image[0]

    def _truth(self, path: Path) -> tuple[Tensor, Tensor | None]:
        """The boundaries, and the pixels to leave out."""
        if _is_mat(path):
            segmentations, lines = read_bsds_truth(path)
            return lines, self._near_ignored(segmentations)
        mask = _read_labels(path, self.ignore)
        if self.truth_as == "edges":
            return mask != 0, None if self.ignore is None else mask == self.ignore
        if self.truth_as is None and not self.labels and _looks_like_edges(mask):
            raise ValueError(f"{path} looks like drawn edges, not regions; give --truth-as edges or labels")
        return label_boundaries(mask), self._near_ignored(mask[None])

    def _near_ignored(self, labels: Tensor) -> Tensor:
        """The outline of an unlabelled area is no boundary, so it is left out with the area."""
        unlabelled = (labels == -1) | (labels == (-1 if self.ignore is None else self.ignore))
        area = unlabelled.any(0)
        return area | torch.from_numpy(mixed_corners(area.numpy()))


Scorer = LabelScorer | RegionScorer | BoundaryScorer
SCORERS: dict[str, type[Scorer]] = {
    "labels": LabelScorer,
    "regions": RegionScorer,
    "boundaries": BoundaryScorer,
}


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _page_pairs(result_path: Path, truth_path: Path) -> Iterator[tuple[StoredMask, StoredMask]]:
    stack = are_stacks(result_path, truth_path)
    for result, truth in zip(mask_pages(result_path, stack), mask_pages(truth_path, stack), strict=True):
        check_same_size(result_path, result.values, truth_path, truth.values)
        yield result, truth


def _read_labels(path: Path, ignore: int | None = None) -> Tensor:
    return _labels(read_masks([path]), ignore)


def _labels(masks: Masks, ignore: int | None = None) -> Tensor:
    """A label map, in which `ignore` keeps its value even if that names a grey as a colour."""
    (labels,), colours, _ = masks
    named = as_label(ignore, colours)
    return labels if ignore is None or named is None else labels.masked_fill(labels == named, ignore)


def _looks_like_regions(strength: Tensor) -> bool:
    """Whether a map is flat areas of small numbers, as labels are."""
    inner = strength[1:, 1:]
    flat = (inner == strength[:-1, 1:]) & (inner == strength[1:, :-1])
    solid = flat.float().mean() > 0.9 and (flat & (inner > strength.min())).float().mean() > 0.2
    return bool(solid and strength.max() <= 32 / 255)


def _looks_like_edges(mask: Tensor) -> bool:
    """Whether nearly all the non-zero pixels, or all the zero ones, form lines under three pixels wide."""
    drawn = mask != 0
    if mask[drawn].unique().numel() != 1 or min(mask.shape) < 3:
        return False
    strokes = drawn if drawn.float().mean() <= 0.5 else ~drawn
    solid = strokes.unfold(0, 3, 1).all(2).unfold(1, 3, 1).all(2)
    return bool(solid.sum() < 0.05 * strokes.sum())
