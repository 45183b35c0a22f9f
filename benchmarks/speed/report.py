"""What a run prints."""

import shlex
from collections.abc import Sequence

from benchmarks.speed.table import Row
from benchmarks.speed.targets import fastest_peer, floor_ms, speed_up, verdicts


def figure(value: float) -> str:
    """Two significant digits under 10, and whole numbers from there."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}" if value >= 1e-3 else f"{value:.4f}"


def line(row: Row) -> str:
    parts = [f"{row['operator']:<28} {row['case']:<22} {figure(row['ms']):>7} ms"]
    parts += [f"{row['MB']:>5.0f} MB"] if row["MB"] is not None else []
    if peer := fastest_peer(row):
        parts.append(f"{figure(speed_up(row)):>5}x {peer}")
    if "floor" in row:
        parts.append(f"({figure(row['ms'] / floor_ms(row))}x its floor)")
    if "first call ms" in row:
        parts.append(f"(first call {figure(row['first call ms'])} ms)")
    if "cores taken by others" in row:
        parts.append(f"DISTURBED: other programs took {row['cores taken by others']:.1f} cores")
    parts += [f"DISAGREES with {name} by {error:.2g}" for name, error in row.get("disagrees", {}).items()]
    return " ".join(parts)


def misses(rows: Sequence[Row], device: str) -> str:
    """The targets that `rows` miss, the worst first, each with the options that time it again."""
    judged = verdicts(rows, device)
    missed = sorted((verdict for verdict in judged if verdict.gap > 1), key=lambda verdict: -verdict.gap)
    lines = [
        f"{v.operator}: {v.target} is {v.value:.3g}, for {v.goal:g}\n"
        f"    --only {shlex.quote(v.operator)} --at {' '.join(v.cases)}"
        for v in missed
    ]
    return "\n".join([f"\n{len(judged) - len(missed)} of {len(judged)} targets are met.", *lines])
