"""Plots of scores: precision-recall curves, Hoover's curves and confusion matrices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchtex.metrics.boundaries import BoundaryCounts
from torchtex.metrics.confusion import Confusion
from torchtex.metrics.counts import ratio
from torchtex.metrics.regions import KINDS, RegionCounts

MAX_CLASSES = 256
_MAX_ANNOTATED = 20


def plot_precision_recall(methods: BoundaryCounts | Mapping[str, BoundaryCounts]) -> Figure:
    """One curve per method over lines of equal F, with a dot at its ODS."""
    figure = Figure((5.5, 5.5), layout="constrained")
    axes = figure.subplots()
    for f in np.arange(1, 10) / 10:
        recall = np.linspace(f / (2 - f), 1, 200)
        axes.plot(recall, f * recall / (2 * recall - f), color="0.85", linewidth=0.8)
        axes.text(1.01, f / (2 - f), f"F = {f:g}", color="0.5", fontsize=8, va="center")
    names = []
    for name, counts in _named(methods).items():
        curves, scores = counts.curves(), counts.scores()
        detected = counts.pixels[3] > 0
        (line,) = axes.plot(curves["recall"][detected], curves["precision"][detected], gid="method")
        axes.plot(scores["ods_recall"], scores["ods_precision"], "o", color=line.get_color(), clip_on=False)
        names.append(f"ODS {scores['ods']:.3f}  {name}".strip())
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    _legend(axes, names, "lower left")
    return figure


def plot_hoover(methods: RegionCounts | Mapping[str, RegionCounts]) -> Figure:
    """A panel per kind of region: its rate against the overlap asked for."""
    figure = Figure((14, 3.2), layout="constrained")
    panels = figure.subplots(1, len(KINDS), sharey=True)
    curves = {name: counts.hoover_curves() for name, counts in _named(methods).items()}
    for axes, kind in zip(panels, KINDS, strict=True):
        for rates in curves.values():
            axes.plot(rates["overlap"], rates[kind], ".-", gid="method", clip_on=False)
        axes.set(title=kind.replace("_", "-").capitalize(), xlabel="Overlap", xlim=(0.5, 1), ylim=(0, 1))
    panels[0].set_ylabel("Rate")
    if any(curves):
        _legend(panels[0], list(curves), "best")
    return figure


def plot_confusion(confusion: Confusion, names: Mapping[int, str] | None = None) -> Figure:
    """Each true class's pixels by the label that they got, in percent. `names` replaces label values."""
    labels = confusion.labels.tolist()
    if not 0 < len(labels) <= MAX_CLASSES:
        raise ValueError(f"a confusion plot shows 1 to {MAX_CLASSES} labels, got {len(labels)}")
    shares = 100 * ratio(confusion.matrix, confusion.matrix.sum(1, keepdims=True), empty=0)
    side = min(3.5 + 0.25 * len(labels), 12)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class")
    ticks = range(0, len(labels), len(labels) // 50 + 1)
    titles = [(names or {}).get(labels[tick], str(labels[tick])) for tick in ticks]
    axes.set_xticks(ticks, titles, parse_math=False, rotation=90 * (max(map(len, titles)) > 3))
    axes.set_yticks(ticks, titles, parse_math=False)
    axes.set(xlabel="Result", ylabel="Truth")
    if len(labels) <= _MAX_ANNOTATED:
        for (row, column), share in np.ndenumerate(shares):
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="w" if share > 50 else "k")
    return figure


def _named(methods: Any) -> Mapping[str, Any]:
    return methods if isinstance(methods, Mapping) else {"": methods}


def _legend(axes: Axes, names: list[str], place: Any) -> None:
    """Names stay as typed: a dollar sign starts no formula."""
    legend = axes.legend([line for line in axes.lines if line.get_gid()], ["-"] * len(names), loc=place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
