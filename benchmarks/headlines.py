"""The README's table, from the saved results."""

from statistics import mean, median
from typing import Any

from benchmarks.common import saved
from benchmarks.gpu_jobs import BANKS
from benchmarks.speed.tables import BASE, cases_of
from benchmarks.speed.targets import speed_up

FOREST = "scikit-image's forest"


def row(results: str, name: str) -> dict[str, Any]:
    return next(found for found in saved(results)["rows"] if name in found.values())


def few_labels(kind: str) -> list[str]:
    means = row(f"few-labels-default-{kind}", "Mean")
    work = f"[Many kinds of image, from {kind} on four](docs/segmenting.md#many-kinds-of-image)"
    ratio = median(one["predict, times as fast"] for one in saved(f"few-labels-default-{kind}")["rows"][:-1])
    ours, peer = means["mean IoU"], means["forest's"]
    return [
        work,
        f"{ours:.1f} mean IoU",
        f"{peer:.1f}, {FOREST}",
        f"{ratio:.0f}x to predict",
    ]


def mosaics() -> list[str]:
    ours, peer = saved("supervised-album")["rows"]
    work = "[Brodatz mosaics, from one sample each](docs/segmenting.md#mosaics-steel-and-membranes)"
    ratio = peer["predict s"] / ours["predict s"]
    return [
        work,
        f"{ours['error %']:.1f}% error",
        f"{peer['error %']:.1f}%, {FOREST}",
        f"{ratio:.0f}x to predict",
    ]


def outex() -> list[str]:
    given, chosen, peer = (
        row("unsupervised-accuracy", f"Outex: {how}")["accuracy"]
        for how in ("count given", "count chosen", "k-means peer")
    )
    work = "[Outex mosaics, with no labels](docs/unsupervised.md#accuracy)"
    ours = f"{given:.1f}% right given the count, {chosen:.1f}% if not"
    return [
        work,
        ours,
        f"{peer:.1f}%, k-means given the count",
        f"{speed_up(cases_of('cpu')['cluster'][BASE]):.0f}x",
    ]


def operators(work: str, names: tuple[str, ...], peers: str) -> list[str]:
    cases = [cases_of("cpu")[name][BASE] for name in names]
    ratios = [speed_up(case) or 1 for case in cases]
    times = f"{mean(case['ms'] for case in cases):.2g} ms" + " on average" * (len(names) > 1)
    spread = f"{min(ratios):.0f}x to {max(ratios):.0f}x" if len(names) > 1 else f"{ratios[0]:.0f}x"
    return [f"[{work} at 512²](docs/speed.md#beside-the-peers)", times, peers, spread]


def table() -> list[list[str]]:
    return [
        ["Work", "torchtex", "Peer", "Speed-up"],
        ["---"] * 4,
        few_labels("masks"),
        few_labels("scribbles"),
        mosaics(),
        outex(),
        operators("Filter banks", BANKS, "OpenCV, `conv2d` or PyTorch's FFT"),
        operators("Dense GLCM", ("GLCM",), "OpenCV"),
        operators("χ² of window histograms", ("window_distance",), "OpenCV and scikit-learn"),
        operators("α-expansion", ("alpha_expansion",), "PyMaxflow's `fastmin`"),
    ]
