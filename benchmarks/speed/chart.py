"""The speed page's chart: each operator's speed-up over its fastest peer."""

from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.speed.tables import cases_of
from benchmarks.speed.targets import from_256, speed_ups

WON, LOST = "#2166ac", "#d6604d"


def plot() -> Figure:
    found = {
        name: list(speed_ups(from_256(cases.values())).values()) for name, cases in cases_of("cpu").items()
    }
    ranked = sorted((geometric_mean(ratios), name) for name, ratios in found.items() if ratios)
    figure = Figure(figsize=(8, 0.9 + 0.18 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    for place, (mean, name) in enumerate(ranked):
        ratios = found[name]
        colours = [WON if ratio >= 1 else LOST for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), 45, colours, marker="|", linewidths=1, alpha=0.6)
        axes.scatter(mean, place, 28, WON if mean >= 1 else LOST, zorder=3)
    axes.axvline(1, color="0.2", linewidth=1)
    axes.axvline(2, color="0.5", linewidth=1, linestyle=":")
    axes.set(xscale="log", ylim=(-1, len(ranked)), xlabel="Speed-up over the fastest peer, from 256² up")
    axes.set_title("A dot is the geometric mean, and a tick is one case", fontsize=10)
    axes.set_yticks(range(len(ranked)), [name for _, name in ranked], fontsize=8)
    low, high = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
