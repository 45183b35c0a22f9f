"""An evaluation as a table or as JSON."""

import json
import math
from typing import Any

import numpy as np

from torchtex.evaluation.run import Evaluation
from torchtex.metrics.confusion import Confusion
from torchtex.metrics.labels import LabelCounts
from torchtex.metrics.regions import RegionCounts

MAX_CLASSES_SHOWN = 256
_ACRONYMS = {name.lower(): name for name in ("ODS", "OIS", "AP", "PRI", "VOI", "GCE", "LCE", "IoU")}


def as_json(evaluation: Evaluation, per_image: bool = False) -> str:
    """The scores, then the curves or the confusion matrix. An undefined score is null."""
    total, content = evaluation.total, evaluation.scores()
    if not isinstance(total, LabelCounts):
        content["curves"] = total.curves()
    elif len(total.confusion.labels) <= MAX_CLASSES_SHOWN:
        content["confusion"] = {"labels": total.confusion.labels, "matrix": total.confusion.matrix}
    if isinstance(total, RegionCounts):
        content["hoover_curves"] = total.hoover_curves()
    if per_image:
        content["per_image"] = {name: counts.scores() for name, counts in evaluation.images.items()}
    return json.dumps(_plain(content), allow_nan=False)


def as_table(evaluation: Evaluation, per_image: bool = False) -> str:
    scores = evaluation.scores()
    iou = scores.pop("iou", {})
    tables = [[[_title(name), value] for name, value in scores.items()]]
    if 0 < len(iou) <= MAX_CLASSES_SHOWN:
        tables.append(
            [["class", "IoU", "true share", "found share"], *_class_rows(evaluation.total.confusion)]
        )
    if per_image:
        rows = {name: counts.scores() for name, counts in evaluation.images.items()}
        columns = [name for name in scores if name != "images"]
        body = [[name, *(row[column] for column in columns)] for name, row in rows.items()]
        tables.insert(0, [["image", *map(_title, columns)], *body])
    return "\n\n".join(map(_aligned, tables))


def _class_rows(confusion: Confusion) -> list[list[Any]]:
    shares, ious = confusion.matrix / confusion.pixels.sum(), confusion.iou
    rows = zip(confusion.labels.tolist(), shares.sum(1), shares.sum(0), strict=True)
    return [[label, ious[label], true, found] for label, true, found in rows if label in ious]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return [_plain(item) for item in value.tolist()]
    return None if isinstance(value, float) and math.isnan(value) else value


def _title(name: str) -> str:
    return " ".join(_ACRONYMS.get(word, word) for word in name.split("_"))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4f}"
    return str(value) if str(value).isprintable() else ascii(value)


def _aligned(rows: list[list[Any]]) -> str:
    cells = [[_cell(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)
