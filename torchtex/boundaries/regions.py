"""Regions of photographs, from their boundaries."""

import torch
from torch import Tensor

from torchtex._arrays import Array
from torchtex.boundaries.cues import as_photographs
from torchtex.boundaries.detector import BoundaryDetector
from torchtex.boundaries.hierarchy import check_cut, region_hierarchy
from torchtex.boundaries.loading import shipped_detector

THRESHOLD = 0.34  # the best covering of BSDS train


def segment_by_boundaries(
    batch: Array,
    *,
    threshold: float | None = None,
    regions: int | None = None,
    detector: BoundaryDetector | None = None,
) -> Tensor:
    """Grey or RGB images `(B, C, H, W)` to int64 labels `(B, H, W)` of connected regions, numbered from 0.

    Regions merge while their border's strength is at most `threshold`, or until at most `regions` are left.
    With neither, the threshold is the one that suits the default detector on photographs.
    """
    check_cut(threshold, regions)
    if threshold is None and regions is None:
        threshold = THRESHOLD
    if detector is None:
        batch = as_photographs(batch)
        detector = shipped_detector("default", batch.device)
    strengths = detector(batch, thin=False)
    labels = torch.empty_like(strengths, dtype=torch.int64)
    for index, strength in enumerate(strengths):
        labels[index] = region_hierarchy(strength).cut(threshold=threshold, regions=regions)
    return labels
