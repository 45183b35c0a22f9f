"""Boundary precision and recall: the BSDS protocol (Martin et al. 2004) and Haddad 2007, 4.4.2."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_choice, check_tensor
from torchtex.metrics.contours import strength_array
from torchtex.metrics.counts import SETTING, Counts, layers, ratio, threshold_values

METHODS = ("bsds", "hard", "soft")
MAX_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class BoundaryCounts(Counts):
    """`pixels` has a column per threshold, and `best` is the column of each image's own best threshold.

    The four rows are: true pixels found, true pixels, detected pixels that are true, detected pixels.
    """

    thresholds: np.ndarray = field(metadata=SETTING)
    method: str = field(metadata=SETTING)
    tolerance: float = field(metadata=SETTING)
    pixels: np.ndarray
    best: np.ndarray

    def curves(self) -> dict[str, np.ndarray]:
        recall, precision = _recall_precision(self.pixels)
        f = f_measure(precision, recall)
        return {"threshold": self.thresholds, "recall": recall, "precision": precision, "f": f}

    def scores(self) -> dict[str, Any]:
        """ODS, OIS and AP (Arbeláez et al. 2011). ODS is the best F on the lines between thresholds."""
        recall, precision = _recall_precision(self.pixels)
        known = np.arange(len(recall))
        between = np.arange(99 * known[-1] + 1) / 99
        line = [np.interp(between, known, values) for values in (self.thresholds, recall, precision)]
        f = f_measure(line[2], line[1])
        threshold, ods_recall, ods_precision = (float(values[f.argmax()]) for values in line)
        ois_recall, ois_precision = _recall_precision(self.best)
        # Of thresholds that share a recall, the highest stands for them.
        recalls, index = np.unique(recall[::-1], return_index=True)
        sampled = np.interp(np.arange(101) / 100, recalls, precision[::-1][index], left=0, right=0)
        return {
            "ods": float(f.max()),
            "ois": f_measure(ois_precision, ois_recall),
            "ap": float(sampled.sum() / 100),
            "threshold": threshold,
            "ods_recall": ods_recall,
            "ods_precision": ods_precision,
            "ois_recall": ois_recall,
            "ois_precision": ois_precision,
        }


def f_measure(precision: Any, recall: Any, alpha: float = 0.5) -> Any:
    """PR / (αP + (1 − α)R), and 0 where both are 0 (Haddad 2007, eq. 4.6)."""
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be from 0 to 1, got {alpha}")
    return ratio(precision * recall, alpha * precision + (1 - alpha) * recall, empty=0)


def score_boundaries(
    result: Tensor,
    truth: Tensor | Iterable[Tensor],
    *,
    thresholds: int = 99,
    method: str = "bsds",
    tolerance: float = 0.0075,
    thin: bool = True,
    ignored: Tensor | None = None,
) -> BoundaryCounts:
    """Count one image's boundary pixels against boolean `(H, W)` truth, or one such map per annotator.

    `result` is `(H, W)` strengths in [0, 1], cut at k / (`thresholds` + 1), or boolean `(H, W)` or
    `(S, H, W)` maps. Each map is thinned. "bsds" pairs pixels one to one within `tolerance` of the diagonal,
    "hard" counts those that coincide, and "soft" gives each a Gaussian weight of its distance to the nearest
    on the other side, with σ half the tolerance. Pixels in the boolean `(H, W)` `ignored` are left out.
    """
    from torchtex._kernels.loops import thinning

    check_choice(method, "method", METHODS)
    if not 0 < tolerance <= MAX_TOLERANCE:
        raise ValueError(f"tolerance is a share of the diagonal, above 0 and at most 0.1, got {tolerance}")
    levels, masks = _masks(result, thresholds)
    size = result.shape[-2:]
    truths = [_packed(true, "truth", size) for true in layers(truth)]
    if not truths or not result.numel():
        raise ValueError(
            f"result and truth must not be empty, got {tuple(result.shape)} and {len(truths)} maps"
        )
    maps = np.stack([thinning.thin(bits) if thin else bits for bits in map(thinning.pack, masks)])
    kept = ~(np.uint64(0) if ignored is None else _packed(ignored, "ignored", size))
    radius = 0 if method == "hard" else tolerance * math.hypot(*size)
    maps, lines = maps & kept, np.stack(truths) & kept

    found, true = (_weigh if method == "soft" else _pair)(maps, lines, radius)
    pixels = np.stack([found, np.full(len(maps), _count(lines).sum()), true, _count(maps)])
    f = f_measure(*_recall_precision(pixels))
    return BoundaryCounts(levels, method, tolerance, pixels, pixels[:, f.argmax()])


def _masks(result: Tensor, thresholds: int) -> tuple[np.ndarray, Iterable[np.ndarray]]:
    if isinstance(result, Tensor) and result.dtype == torch.bool and result.ndim in (2, 3):
        masks = result.numpy(force=True)[(None,) * (3 - result.ndim)]
        return np.arange(1, len(masks) + 1), masks
    check_tensor(result, "result", "H, W")
    if not result.is_floating_point():
        raise TypeError(
            f"result must be floating point or boolean, got {result.dtype}; "
            "scale strengths to [0, 1], or pass labels through label_boundaries"
        )
    strength, levels = strength_array(result, "result"), threshold_values(thresholds)
    return levels, (strength >= level for level in levels.astype(strength.dtype))


def _packed(mask: Tensor, name: str, size: torch.Size) -> np.ndarray:
    from torchtex._kernels.loops.thinning import pack

    check_tensor(mask, name, "H, W")
    if mask.dtype != torch.bool:
        raise TypeError(
            f"{name} must be boolean, got {mask.dtype}; use .bool(), or label_boundaries for labels"
        )
    if mask.shape != size:
        raise ValueError(f"result and {name} must have one size, got {tuple(size)} and {tuple(mask.shape)}")
    return pack(mask.numpy(force=True))


def _pair(maps: np.ndarray, truths: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    from torchtex._kernels.loops.matching import match

    # From the highest threshold down, pixels mostly arrive, and an arrival far from any truth is free.
    pairs, paired = match(maps[::-1].copy(), truths, radius)
    return pairs[::-1], _count(paired)[::-1]


def _weigh(maps: np.ndarray, truths: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    from torchtex._kernels.loops.matching import closeness
    from torchtex._kernels.loops.thinning import unpack

    annotators = unpack(truths).sum(0)
    union, votes = np.bitwise_or.reduce(truths), annotators[annotators > 0]
    found = [(closeness(union, bits, radius / 2) * votes).sum() for bits in maps]
    return np.array(found), np.array([closeness(bits, union, radius / 2).sum() for bits in maps])


def _count(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum((1, 2), dtype=np.int64)


def _recall_precision(pixels: np.ndarray) -> tuple[Any, Any]:
    return ratio(pixels[0], pixels[1], empty=0), ratio(pixels[2], pixels[3], empty=0)
