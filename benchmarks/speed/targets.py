"""The speed targets, judged on rows of results. Scaled times count only where a target names their peer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.speed.cases import OPERATORS
from benchmarks.speed.table import BASE, LARGE, TENTH, Case, Row, pixels

FASTEST = "the fastest peer"
# The least speed-up over a peer, from 400² to 2048², with parameters within a factor of two of the base's.
RATIOS = [
    ("window_distance", "OpenCV + scikit-learn", 15),
    ("assign_textons", "scikit-learn", 5),
    ("alpha_expansion", "fastmin", 20),
    ("Segmenter", "forest", 2),
    ("fit_samples", "forest", 1),
    ("fit", "forest", 1),
    ("local_binary_pattern", "scikit-image", 10),
    ("GLCM", "scikit-image", 200),
    ("local_histogram", FASTEST, 2),
    ("kmeans", "scikit-learn", 2),
    ("GaussianMixture.fit", "scikit-learn", 2),
    ("soft_local_histogram", "plain PyTorch", 1),
    ("cluster", "k-means", 1),
    ("half_disc_gradient", "OpenCV", 10),
]
# The targets that every operator has.
MEAN, LEAST, SMALL, TIME, MEMORY = GENERAL = (
    "mean speed-up from 256² up",
    "least speed-up from 256² up",
    "speed-up at 64²",
    "time for ten times the pixels",
    "memory for ten times the pixels",
)
GPU_KERNELS = ("window_distance", "half_disc_gradient", "local_binary_pattern", "GLCM")
PIPELINE = "ring/wedge pipeline"
LEAST_MB = 4  # resident memory comes in pages of 2 MB, so less than this is noise


class Verdict(NamedTuple):
    """`value` must be at least `goal`, or with `at_most` no more. `cases` are those that decide it."""

    target: str
    operator: str
    value: float
    goal: float
    cases: Sequence[str]
    at_most: bool = False
    scaled: bool = False

    @property
    def gap(self) -> float:
        """By what factor it misses. Up to 1, it is met."""
        return self.value / self.goal if self.at_most else self.goal / self.value


def fastest_peer(row: Row) -> str | None:
    measured = {name: peer["ms"] for name, peer in row["peers"].items() if "scaled from" not in peer}
    return min(measured, key=measured.__getitem__, default=None)


def speed_up(row: Row, peer: str = FASTEST) -> float | None:
    name = fastest_peer(row) if peer == FASTEST else peer
    return row["peers"][name]["ms"] / row["ms"] if name in row["peers"] else None


def floor_ms(row: Row) -> float:
    return max(row["floor"]["memory ms"], row["floor"]["arithmetic ms"])


def by_operator(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    """Each operator's rows, by case."""
    found: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        found[row["operator"]][row["case"]] = row
    return dict(found)


def speed_ups(rows: Iterable[Row], peer: str = FASTEST) -> dict[str, float]:
    """By case, where that peer was timed."""
    return {row["case"]: ratio for row in rows if (ratio := speed_up(row, peer))}


def from_256(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if min(row["size"]) >= 256]


def growth(cases: dict[str, Row], measure: str) -> float | None:
    """Of "ms" or "MB", for ten times the pixels."""
    small, large = (cases.get("x".join(map(str, size)), {}).get(measure) for size in (TENTH, LARGE))
    if small is None or large is None:
        return None
    return large / small if measure == "ms" else max(large, LEAST_MB) / max(small, LEAST_MB)


def verdicts(rows: Iterable[Row], device: str) -> list[Verdict]:
    judge = _cpu_verdicts if device == "cpu" else _gpu_verdicts
    return [verdict for name, cases in by_operator(rows).items() for verdict in judge(name, cases)]


def _cpu_verdicts(name: str, cases: dict[str, Row]) -> Iterator[Verdict]:
    rows = list(cases.values())
    if not OPERATORS[name].wraps and (ratios := speed_ups(from_256(rows))):
        yield Verdict(MEAN, name, geometric_mean(ratios.values()), 2, list(ratios))
        yield from _least(LEAST, name, speed_ups(from_256(rows)), 1)
    if not OPERATORS[name].wraps:
        small = [row for row in rows if min(row["size"]) < 256]
        yield from _least(SMALL, name, speed_ups(small), 1)
    for measure, target in ("ms", TIME), ("MB", MEMORY):
        if (factor := growth(cases, measure)) is not None:
            pair = ["x".join(map(str, size)) for size in (TENTH, LARGE)]
            yield Verdict(target, name, factor, 12, pair, at_most=True)
    named = [row for row in rows if _near_base(name, row["size"], row["changed"])]
    for peer, goal in [(peer, goal) for operator, peer, goal in RATIOS if operator == name]:
        scaled = any("scaled from" in row["peers"].get(peer, {}) for row in named)
        for verdict in _least(f"speed-up over {peer}", name, speed_ups(named, peer), goal):
            yield verdict._replace(scaled=scaled)
    if name == "soft_local_histogram":
        peers = {row["case"]: row["peers"].get("plain PyTorch", {}).get("MB") for row in named}
        savings = {case: peer / cases[case]["MB"] for case, peer in peers.items() if peer}
        yield from _least("memory saved over plain PyTorch", name, savings, 4)
    if name == "paper recipes":
        slowest = max(rows, key=lambda row: row["ms"])
        yield Verdict("seconds", name, slowest["ms"] / 1e3, 10, [slowest["case"]], at_most=True)


def _gpu_verdicts(name: str, cases: dict[str, Row]) -> Iterator[Verdict]:
    """On inputs that fill the card: smaller ones time the launch."""
    rows = [row for row in cases.values() if pixels(row) >= math.prod(LARGE)]
    if name in GPU_KERNELS:
        for peer, goal in ("plain PyTorch", 10), ("torch.compile", 3):
            yield from _least(f"speed-up over {peer}", name, speed_ups(rows, peer), goal)
    if name == PIPELINE:
        rates = {row["case"]: pixels(row) / row["ms"] / 1e6 for row in rows if tuple(row["size"]) == BASE}
        yield from _least("gigapixels a second", name, rates, 1)
    bound = [row for row in rows if "floor" in row and floor_ms(row) == row["floor"]["memory ms"]]
    if bound:
        worst = max(bound, key=lambda row: row["ms"] / floor_ms(row))
        yield Verdict(
            "times its floor", name, worst["ms"] / floor_ms(worst), 3, [worst["case"]], at_most=True
        )


def _least(target: str, name: str, values: dict[str, float], goal: float) -> Iterator[Verdict]:
    if values:
        worst = sorted(values, key=values.__getitem__)
        yield Verdict(
            target, name, values[worst[0]], goal, [worst[0], *(c for c in worst[1:] if values[c] < goal)]
        )


def needed_peers(name: str, case: Case) -> set[str]:
    """Those without which a target could not be judged, however slow they are."""
    near = case.device == "cpu" and _near_base(name, case.size, case.changed)
    return {peer for operator, peer, _ in RATIOS if operator == name and near}


def _near_base(name: str, size: Sequence[int], changed: Mapping[str, Any]) -> bool:
    defaults = OPERATORS[name].defaults
    factors = [value / defaults[key] for key, value in changed.items() if isinstance(value, int | float)]
    return min(size) >= 400 and max(size) <= 2048 and all(0.5 <= factor <= 2 for factor in factors)
