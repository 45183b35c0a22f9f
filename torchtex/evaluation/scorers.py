"""One scorer per kind of evaluation: its options, and how it turns a pair of files into counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_choice
from torchtex.files.colours import Ignore, parse_value
from torchtex.files.folders import IMAGE_SUFFIXES, check_same_size
from torchtex.files.images import read_image
from torchtex.files.masks import Legend, StoredMask, check_crisp, mask_pages, read_masks, reconcile
from torchtex.files.matlab import read_bsds_result, read_bsds_truth
from torchtex.files.pairs import Pair
from torchtex.metrics.boundaries import BoundaryCounts, score_boundaries
from torchtex.metrics.confusion import Confusion
from torchtex.metrics.contours import label_boundaries, mixed_corners, ucm_boundaries, ucm_regions
from torchtex.metrics.counts import threshold_values
from torchtex.metrics.labels import LabelCounts, score_labels
from torchtex.metrics.regions import RegionCounts, score_regions


@dataclass(frozen=True, kw_only=True)
class LabelScorer:
    suffixes: ClassVar = IMAGE_SUFFIXES
    counts: ClassVar = LabelCounts
    window: int = 25
    ignore: Ignore = None
    colours: bool = False  # whether other files of the set are in colour, so that a grey is a colour too

    def __call__(self, result_path: Path, truth_path: Path) -> LabelCounts:
        pair = Pair.of(result_path, truth_path)
        # A stack is read twice, so that it need not fit in memory.
        kept = list(_page_pairs(pair)) if len(pair.header.sizes) == 1 else None
        legend = Legend.of(map(check_crisp, chain.from_iterable(kept or _page_pairs(pair))), self.colours)
        labels = (
            (legend.labels(found), legend.labels(true, self.ignore))
            for found, true in kept or _page_pairs(pair)
        )
        counts = reduce(add, (score_labels(*maps, window=self.window) for maps in labels))
        if pair.header.is_volume or pair.mask.is_volume:  # whose slices share one renaming
            counts = replace(counts, matched=counts.confusion.matched_pixels())
        return replace(counts, confusion=_without_class(counts.confusion, legend.named(self.ignore)))


@dataclass(frozen=True, kw_only=True)
class RegionScorer:
    suffixes: ClassVar = (*IMAGE_SUFFIXES, ".mat")
    counts: ClassVar = RegionCounts
    thresholds: int = 99
    overlap: float = 0.8
    connected: bool = False
    ignore: Ignore = None

    def __call__(self, result_path: Path, truth_path: Path) -> RegionCounts:
        levels = threshold_values(self.thresholds)
        if not (_is_mat(result_path) or _is_mat(truth_path)):
            counts = (
                self._score(reconcile([result]).labels[0], reconcile([truth], self.ignore).labels[0])
                for result, truth in _page_pairs(Pair.of(result_path, truth_path))
            )
            return reduce(add, counts)
        result = read_bsds_result(result_path) if _is_mat(result_path) else _read_labels(result_path)
        truth = (
            _without(read_bsds_truth(truth_path).segmentations, self.ignore)
            if _is_mat(truth_path)
            else _read_labels(truth_path, self.ignore)
        )
        is_ucm = result.is_floating_point()
        check_same_size(result_path, ucm_boundaries(result) if is_ucm else result, truth_path, truth)
        if is_ucm:
            return replace(self._score(ucm_regions(result, self.thresholds), truth), scales=levels)
        return self._score(result, truth)

    def _score(self, result: Tensor | Iterable[Tensor], truth: Tensor) -> RegionCounts:
        return score_regions(result, truth, overlap=self.overlap, connected=self.connected)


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
    ignore: Ignore = None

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
        image = read_image(path).nan_to_num(0)
        if len(image) > 1 and (image != image[0]).any():
            raise ValueError(f"{path} is in colour, so it holds no strengths; for label maps, give --labels")
        return image[0]

    def _truth(self, path: Path) -> tuple[Tensor, Tensor | None]:
        """The boundaries, and the pixels to leave out."""
        if _is_mat(path):
            segmentations, lines = read_bsds_truth(path)
            return lines, _near_unlabelled(_without(segmentations, self.ignore))
        mask = _read_labels(path, self.ignore)
        if self.truth_as == "edges":
            return mask != 0, mask == -1
        if self.truth_as is None and not self.labels and _looks_like_edges(mask):
            raise ValueError(f"{path} looks like drawn edges, not regions; give --truth-as edges or labels")
        return label_boundaries(mask), _near_unlabelled(mask[None])


Scorer = LabelScorer | RegionScorer | BoundaryScorer
SCORERS: dict[str, type[Scorer]] = {
    "labels": LabelScorer,
    "regions": RegionScorer,
    "boundaries": BoundaryScorer,
}


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _page_pairs(pair: Pair) -> Iterator[tuple[StoredMask, StoredMask]]:
    pair.check()
    results, truths = mask_pages(pair.path, pair.header.layers), mask_pages(pair.mask_path, pair.mask.layers)
    return zip(results, truths, strict=True)


def _read_labels(path: Path, ignore: Ignore = None) -> Tensor:
    return read_masks([path], ignore).labels[0]


def _without_class(confusion: Confusion, labels: list[int]) -> Confusion:
    """A result's pixels with an ignored value are wrong, but are no class."""
    if not (ignored := np.isin(confusion.result, labels)).any():
        return confusion
    cells = np.stack([confusion.truth, np.where(ignored, -1, confusion.result), confusion.pixels])
    return Confusion(-1, *cells[:, ~ignored]) + Confusion(-1, *cells[:, ignored])


def _without(labels: Tensor, ignore: Ignore) -> Tensor:
    return labels if ignore is None else labels.masked_fill(labels == parse_value(ignore)[0], -1)


def _near_unlabelled(labels: Tensor) -> Tensor:
    """The outline of an unlabelled area is no boundary, so it is left out with the area."""
    area = (labels == -1).any(0)
    return area | torch.from_numpy(mixed_corners(area.numpy()))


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
