"""Scores for regions, against one or several truths, at one or several scales."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._checks import check_labels
from torchtex.metrics.confusion import UNLABELLED, cross, label_arrays
from torchtex.metrics.counts import SETTING, Counts, layers, ratio
from torchtex.metrics.overlaps import Overlaps

KINDS = ("correct", "over_segmented", "under_segmented", "missed", "noise")
OVERLAPS = (0.51, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0)


@dataclass(frozen=True, eq=False)
class RegionCounts(Counts):
    """Arrays have a row per scale. `*_ois` are sums at each image's own best scale."""

    scales: np.ndarray = field(metadata=SETTING)
    overlaps: np.ndarray = field(metadata=SETTING)
    overlap: float = field(metadata=SETTING)
    images: int
    pixels: float
    true_regions: int
    regions: np.ndarray
    covered: np.ndarray
    pri: np.ndarray
    voi: np.ndarray
    gce: np.ndarray
    lce: np.ndarray
    hoover: np.ndarray
    covered_ois: float
    covered_best: float
    pri_ois: float
    voi_ois: float

    def curves(self) -> dict[str, np.ndarray]:
        """Each score at each scale."""
        means = {name: ratio(getattr(self, name), self.images) for name in ("pri", "voi", "gce", "lce")}
        return {"scale": self.scales, "covering": ratio(self.covered, self.pixels), **means}

    def hoover_curves(self) -> dict[str, np.ndarray]:
        """Each rate at each overlap, at the scale of best covering. Noise is a share of found regions."""
        scale = self.covered.argmax()
        rates = ratio(self.hoover[scale], [self.true_regions] * 4 + [self.regions[scale]])
        return {"overlap": self.overlaps, **dict(zip(KINDS, rates.T, strict=True))}

    def scores(self) -> dict[str, Any]:
        """Covering, PRI and VOI at the best scale of each; the rest at the scale of best covering."""
        curves, hoover, scale = self.curves(), self.hoover_curves(), self.covered.argmax()
        scores = {
            "covering": curves["covering"][scale],
            "pri": curves["pri"].max(),
            "voi": curves["voi"].min(),
            "gce": curves["gce"][scale],
            "lce": curves["lce"][scale],
            **{name: rates[self.overlaps == self.overlap][0] for name, rates in hoover.items()},
        }
        if len(self.scales) > 1:
            scores |= {
                "scale": self.scales[scale],
                "covering_ois": ratio(self.covered_ois, self.pixels),
                "covering_best": ratio(self.covered_best, self.pixels),
                "pri_ois": ratio(self.pri_ois, self.images),
                "voi_ois": ratio(self.voi_ois, self.images),
            }
        return {name: np.asarray(value).item() for name, value in scores.items()}


def score_regions(
    result: Tensor | Iterable[Tensor],
    truth: Tensor | Iterable[Tensor],
    *,
    overlap: float = 0.8,
    overlaps: Sequence[float] = OVERLAPS,
    connected: bool = False,
    ignore: int | None = None,
) -> RegionCounts:
    """Count all the region scores of one image. Both arguments are `(H, W)` labels, or several such maps.

    Several results are scales, and several truths are annotators. A region is a label, or with `connected`
    a 4-connected piece of one. Hoover's rates are reported at `overlap`, and their curves at `overlaps` too.
    Pixels whose truth is -1 or `ignore` are left out.
    """
    levels = np.union1d(overlaps, [overlap])
    if not ((levels > 0.5) & (levels <= 1)).all():
        raise ValueError(f"overlap must be above 0.5 and at most 1, got {overlap} and {list(overlaps)}")
    truths = list(layers(truth))
    rows: list[dict[str, Any]] = []
    previous, best = np.empty(0), 0.0
    for labels in layers(result):
        check_labels(labels, "result", "H, W")
        current = labels.numpy(force=True)
        if not np.array_equal(current, previous):  # a hierarchy repeats its map where nothing merges
            tables = [_overlaps(labels, true, ignore, connected) for true in truths]
            tables = [table for table in tables if table.pixels]
            covered = np.concatenate([np.zeros(0), *(table.covered() for table in tables)])
            row = _measure(tables, levels) | {"covered": covered.sum()}
            # An iterator may refill one buffer.
            previous, best = (
                current if isinstance(result, Tensor) else current.copy(),
                np.maximum(best, covered),
            )
        rows.append(row)
    if not rows or not truths:
        raise ValueError(f"result and truth must each hold a label map, got {len(rows)} and {len(truths)}")
    curves = {name: np.array([row[name] for row in rows]) for name in row}
    return RegionCounts(
        scales=np.arange(1, len(rows) + 1),
        overlaps=levels,
        overlap=overlap,
        images=int(bool(tables)),
        pixels=sum(table.pixels for table in tables),
        true_regions=len(covered),
        covered_ois=curves["covered"].max(),
        covered_best=np.sum(best),
        pri_ois=curves["pri"].max(),
        voi_ois=curves["voi"].min(),
        **curves,
    )


def _overlaps(result: Tensor, truth: Tensor, ignore: int | None, connected: bool) -> Overlaps:
    found, true = label_arrays(result, truth, ignore)
    if connected:
        from skimage.measure import label

        found, true = (label(a, UNLABELLED, connectivity=1).astype(np.int64) - 1 for a in (found, true))
    return Overlaps(cross(found, true))


def _measure(tables: list[Overlaps], overlaps: np.ndarray) -> dict[str, Any]:
    """One scale against all truths: means of the measures, and sums of the counts."""
    means = np.zeros(4)
    hoover = np.zeros((len(overlaps), len(KINDS)), np.int64)
    for table in tables:
        means += table.rand_index(), table.variation_of_information(), *table.consistency_errors()
        hoover += table.hoover(overlaps)
    pri, voi, gce, lce = means / max(len(tables), 1)
    regions = sum(len(table.result_areas) for table in tables)
    return {"pri": pri, "voi": voi, "gce": gce, "lce": lce, "hoover": hoover, "regions": regions}
