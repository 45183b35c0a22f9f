"""Redraw the tables and plots of the docs from the saved results."""

import re
from pathlib import Path
from typing import Any

from benchmarks import comparison_pages, headlines
from benchmarks.common import saved
from benchmarks.gpu_jobs import JOBS
from benchmarks.speed import chart, tables

DOCS = Path(__file__).parent.parent / "docs"
PAGES = [
    page
    for page in (DOCS.parent / "README.md", *sorted(DOCS.glob("*.md")))
    if "<!-- results: " in page.read_text(encoding="utf-8")
]
MARKED = re.compile(r"(<!-- results: (\S+) -->\n)(?:\|.*\n)*")
DIGITS = {
    "LCE": 3,
    **dict.fromkeys(("ODS", "OIS", "AP"), 3),
    "calibration error": 3,
    "error %": 2,
    "energy, % above the cut's": 2,
    "covering": 3,
    "seconds": 2,
    "million voxels a second": 2,
    "peak GB": 2,
    "% as untiled": 2,
    "% as untiled on the seams": 2,
}
SUPERVISED = {
    "album": "20 mosaics made from the album",
    "mosaics": "24 mosaics of 2 to 16 textures",
    "steel": "Steel, five folds",
    "scribbles": "Steel, from scribbles",
    "membranes": "Membranes",
}


def redrawn(page: Path) -> str:
    return MARKED.sub(lambda match: match[1] + table(match[2]), page.read_text(encoding="utf-8"))


def table(name: str) -> str:
    special = {**tables.TABLES, **comparison_pages.TABLES, "supervised": _supervised, "gpu-jobs": _gpu_jobs}
    special["headlines"] = headlines.table
    lines = special[name]() if name in special else _as_saved(name)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _as_saved(name: str) -> list[list[str]]:
    if not (rows := saved(name)["rows"]):
        return []
    columns = [column for column in rows[0] if column != "every"]
    lines = [
        [columns[0] if columns[0] != "name" else "", *columns[1:]],
        ["---"] + ["---:"] * (len(columns) - 1),
    ]
    return lines + [[_cell(row[column], column) for column in columns] for row in rows]


def _supervised() -> list[list[str]]:
    lines = [["Data", "Measure", "torchtex", "Forest", "Fit, s", "Forest's", "Predict, s", "Forest's"]]
    lines.append(["---"] * 2 + ["---:"] * 6)
    for work, title in SUPERVISED.items():
        rows = saved(f"supervised-{work}")["rows"]
        measures = [column for column in rows[0] if column.endswith("%")]
        scores = [", ".join(f"{row[measure]:.1f}" for measure in measures) for row in rows]
        times = [f"{row[column]:.3g}" for column in ("fit s", "predict s") for row in rows]
        lines.append([title, ", ".join(measures), *scores, *times])
    return lines


def _gpu_jobs() -> list[list[str]]:
    values = {row["work"]: row["measured"] for row in saved("jobs-cuda")["rows"]}
    lines = [["On an H100 or H200, with 16 cores", "Target", "Measured"], ["---", "---", "---:"]]
    for job in JOBS:
        value = values.get(job.title)
        lines.append([job.title, f"{job.bound} {job.unit}", f"{value:.4g}" if value else "not measured"])
    return lines


def _cell(value: Any, column: str) -> str:
    return (
        f"{value:.{DIGITS.get(column, 1)}f}"
        if isinstance(value, float)
        else ""
        if value is None
        else str(value)
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(redrawn(page), encoding="utf-8")
    chart.plot().savefig(DOCS / "images" / "speed.png", dpi=90)
    for name, plot in comparison_pages.PLOTS.items():
        plot().savefig(DOCS / "images" / f"{name}.png", dpi=90)
