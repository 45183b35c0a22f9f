"""The table of class areas, and what a run says of them."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from torchtex.files.spacing import Spacing
from torchtex.runs.sheets import path_as_text, rounded
from torchtex.runs.stamps import Stamp

AREAS = "areas.csv"
CONFIDENCE = 0.95


def area_rows(stamps: Collection[Stamp]) -> Iterator[Sequence[Any]]:
    """The headings, and then a row for each page or volume of these label maps."""
    if not stamps:
        return
    names = list(dict.fromkeys(name for stamp in stamps for name in stamp.classes))
    unit = common_unit(stamps)
    measures = sorted({measure_of(stamp) for stamp in stamps if spacing_of(stamp, unit)})
    counted = [f"{kind} {name}" for kind in ("pixels", "share") for name in names]
    measured = [f"{measure} {name}" for measure in measures for name in names]
    calibration = ["unit", "pixel size"] if unit else []
    yield ["image", "page", *counted, "unlabelled", *measured, *calibration, "unfamiliarity", "model"]
    for stamp in stamps:
        spacing = spacing_of(stamp, unit)
        for page, (unlabelled, *counts) in enumerate(stamp.areas):
            by_name, total = dict(zip(stamp.classes, counts, strict=False)), sum(counts)
            pixels = [by_name.get(name, 0) for name in names]
            shares = [round(count / total, 6) if total else None for count in pixels]
            row = [path_as_text(stamp.image), page, *pixels, *shares, unlabelled]
            for measure in measures:
                size = math.prod(spacing.sides) if spacing and measure == measure_of(stamp) else None
                row += [size and float(f"{count * size:.12g}") for count in pixels]
            if unit:
                row += [unit_of(stamp, unit), str(spacing)] if spacing else [None, None]
            yield [*row, unfamiliarity(stamp, page), path_as_text(stamp.model)]


def measure_of(stamp: Stamp) -> str:
    return "volume" if stamp.slices else "area"


def unit_of(stamp: Stamp, length: str) -> str:
    return f"{length}{'³' if stamp.slices else '²'}"


def common_unit(stamps: Collection[Stamp]) -> str:
    """One for the whole table, so that its rows add up. Empty if no image is calibrated."""
    units = Counter(Spacing(*stamp.spacing).unit for stamp in stamps if stamp.spacing)
    return max(filter(None, units), key=units.__getitem__, default="")


def spacing_of(stamp: Stamp, unit: str) -> Spacing | None:
    spacing = Spacing(*stamp.spacing) if stamp.spacing else None
    return spacing.to(unit) if spacing and spacing.unit else None


def unfamiliarity(stamp: Stamp, page: int | None = None) -> float | None:
    """The share of the labelled pixels of a page, or of them all, that are unlike any in training."""
    pages = slice(None) if page is None else slice(page, page + 1)
    labelled = sum(sum(counts[1:]) for counts in stamp.areas[pages])
    return rounded(min(sum(stamp.unfamiliar[pages]) / labelled, 1)) if stamp.unfamiliar and labelled else None


def mean_shares(stamps: Collection[Stamp]) -> tuple[int, dict[str, tuple[float, float, float]]]:
    """The number of images, and each class's mean share with the ends of its interval by Student's t."""
    names = list(dict.fromkeys(name for stamp in stamps for name in stamp.classes))
    pages = [dict(zip(stamp.classes, counts[1:], strict=False)) for stamp in stamps for counts in stamp.areas]
    counts = np.array([[page.get(name, 0) for name in names] for page in pages if any(page.values())])
    if not (count := len(counts)):
        return 0, {}
    shares = counts / counts.sum(1, keepdims=True)
    means, margins = shares.mean(0), np.full(len(names), np.nan)
    if count > 1:
        margins = students_t(count - 1) * shares.std(0, ddof=1) / math.sqrt(count)
    ends = zip(means, (means - margins).clip(0), (means + margins).clip(None, 1), strict=True)
    return count, dict(zip(names, ends, strict=True))


def students_t(degrees: int, steps: int = 100_000) -> float:
    """The bound that holds `CONFIDENCE` of the distribution. SciPy's takes too long to import."""
    angles = np.linspace(0, math.pi / 2, steps + 1)  # t is √degrees times the tangent of such an angle
    mass = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, angles[1:]))
