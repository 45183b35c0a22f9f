"""The speed page's tables, from the saved results. Each is rows of cells, with its header and rule first."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import geometric_mean

from benchmarks.common import saved
from benchmarks.speed.cases import OPERATORS
from benchmarks.speed.report import figure
from benchmarks.speed.table import Case, Row
from benchmarks.speed.targets import (
    GENERAL,
    Verdict,
    by_operator,
    fastest_peer,
    floor_ms,
    from_256,
    speed_up,
    speed_ups,
    verdicts,
)

Table = list[list[str]]
BASE, RECIPES = str(Case()), "paper recipes"
LIBRARIES = ("torch", "numba", "opencv-python-headless", "scikit-image", "scikit-learn", "scipy", "kornia")


def cases_of(device: str) -> dict[str, dict[str, Row]]:
    return by_operator(saved(f"speed-{device}")["rows"])


def hardware() -> Table:
    machine = saved("speed-cpu")["machine"]
    libraries = [name for name in LIBRARIES if name in machine["versions"]]
    versions = ", ".join(f"{name.split('-python')[0]} {machine['versions'][name]}" for name in libraries)
    others = sorted({row["cpu"] for row in saved("speed-cpu")["rows"] if "cpu" in row})
    rows = [[machine["cpu"], str(machine["threads"]), versions], *([f"† {cpu}", "", ""] for cpu in others)]
    return _table(["Processor", "Threads", "Versions"], rows)


def peers() -> Table:
    rows = []
    for name, cases in cases_of("cpu").items():
        if ratios := speed_ups(from_256(cases.values())):
            base, small, worst = cases[BASE], cases.get("64x64"), min(ratios, key=ratios.__getitem__)
            rows.append(
                [
                    _name(name) + " \\*" * bool(OPERATORS[name].wraps) + _mark(base),
                    figure(base["ms"]),
                    figure(base["first call ms"]),
                    f"{base['MB']:,.0f}",
                    fastest_peer(base) or "",
                    _ratio(speed_up(base)),
                    _ratio(geometric_mean(ratios.values())),
                    f"{_ratio(ratios[worst])} at {_case(cases[worst])}",
                    _ratio(small and speed_up(small)),
                ]
            )
    header = [
        "Operator",
        "ms:",
        "First call:",
        "MB:",
        "Fastest peer",
        "Speed-up:",
        "Mean:",
        "Least",
        "At 64²:",
    ]
    return _table(header, rows)


def others() -> Table:
    pairs = [
        [_name(name) + _mark(cases[BASE]), figure(cases[BASE]["ms"])]
        for name, cases in cases_of("cpu").items()
        if BASE in cases and OPERATORS[name].group != "commands" and not speed_ups(from_256(cases.values()))
    ]
    return _side_by_side(["Operator", "ms:"], pairs, 3)


def recipes() -> Table:
    rows = cases_of("cpu")[RECIPES].values()
    pairs = [[row["changed"]["recipe"] + _mark(row), f"{row['ms'] / 1e3:.1f}"] for row in rows]
    return _side_by_side(["Recipe", "Seconds:"], pairs, 3)


def commands() -> Table:
    rows = [
        [
            _name(row["operator"]) + _mark(row),
            "".join(row["changed"].values()),
            figure(row["ms"] / 1e3),
            f"{row['MB']:,.0f}",
        ]
        for row in saved("speed-cpu")["rows"]
        if OPERATORS[row["operator"]].group == "commands"
    ]
    return _table(["Command", "Variant", "Seconds:", "MB:"], rows)


def general_targets() -> Table:
    judged, rows = verdicts(saved("speed-cpu")["rows"], "cpu"), []
    for target in GENERAL:
        all_of = sorted((v for v in judged if v.target == target), key=lambda verdict: -verdict.gap)
        missed = [f"{_name(verdict.operator)} {_value(verdict)}" for verdict in all_of if verdict.gap > 1]
        met = f"{len(all_of) - len(missed)} of {len(all_of)}"
        rows.append([_goal(all_of[0]), met, *[*missed, "", "", ""][:3]])
    return _table(["Target", "Met:", "Worst miss", "Second", "Third"], rows)


def own_targets(device: str) -> Table:
    cases = cases_of(device)
    rows = [
        [
            _name(v.operator),
            _goal(v),
            (f"**{_value(v)}**" if v.gap > 1 else _value(v)) + ", scaled" * v.scaled,
            _case(cases[v.operator][v.cases[0]]),
        ]
        for v in verdicts(saved(f"speed-{device}")["rows"], device)
        if v.target not in GENERAL
    ]
    return _table(["Operator", "Target", "Worst:", "At"], rows)


def floors() -> Table:
    rows = []
    for name, cases in cases_of("cpu").items():
        if "floor" in (row := cases.get("2048x2048", {})):
            floor = row["floor"]
            by_memory = floor_ms(row) == floor["memory ms"]
            limit = f"{floor['GB/s']:.0f} GB/s" if by_memory else f"{floor['GFLOP/s']:.0f} GFLOP/s"
            counts = [f"{floor[count] / 2048**2:,.0f}" for count in ("bytes", "operations")]
            times = [figure(value) for value in (floor_ms(row), row["ms"], row["ms"] / floor_ms(row))]
            rows.append([_name(name) + _mark(row), *counts, limit, *times])
    return _table(["Operator", "Bytes:", "Operations:", "Bound by", "Floor, ms:", "ms:", "Ratio:"], rows)


def boundary_scoring() -> Table:
    columns = "torchtex s", "pyEdgeEval s", "ratio"
    rows = [
        [row["image"], *(figure(row[column]) for column in columns), f"{row['largest difference in F']:.4f}"]
        for row in saved("scoring-boundaries")["rows"]
    ]
    return _table(["Image", "torchtex:", "pyEdgeEval:", "Speed-up:", "Largest difference in F:"], rows)


def h200() -> Table:
    rows = [
        [
            _name(row["work"]),
            row["size"],
            figure(row["ms"]),
            row["fastest peer"],
            _ratio(row["speed-up"]),
            f"{row['MB']:,.0f} against {row['peer MB']:,.0f}" if "MB" in row else "",
        ]
        for part in ("windows", "assignment", "soft")
        for row in saved(f"h200-{part}")["rows"]
    ]
    return _table(["Operator", "Images", "ms:", "Fastest peer", "Speed-up:", "MB"], rows)


def gpu_targets() -> Table:
    """With the saved checks of precision after them."""
    table, checks = own_targets("cuda"), saved("precision-cuda")["rows"]
    for name in dict.fromkeys(row["work"] for row in checks):
        rows = [row for row in checks if row["work"] == name]
        worst = min(rows, key=lambda row: row["same labels"])
        setting = f"TF32 {worst['TF32']}, autocast {worst['autocast']}"
        table.append(
            [_name(name), "The CPU's labels: at least 99.9%", f"{worst['same labels']:.2%}", setting]
        )
        if worst["synchronises"] is not None:
            waits = any(row["synchronises"] for row in rows)
            table.append([_name(name), "No wait for the host", "**waits**" if waits else "none", ""])
    return table if table[2:] else [*table, ["All", "", "not measured", ""]]


def _table(header: Sequence[str], rows: Iterable[list[str]]) -> Table:
    """A heading that ends in a colon is that of a column of numbers."""
    rule = ["---:" if name.endswith(":") else "---" for name in header]
    return [[name.removesuffix(":") for name in header], rule, *rows]


def _side_by_side(header: list[str], rows: Table, columns: int) -> Table:
    """A long table in several columns, which are read downwards."""
    height = -(-len(rows) // columns)
    rows = rows + [[""] * len(header)] * (height * columns - len(rows))
    return _table(
        header * columns, [[cell for row in rows[line::height] for cell in row] for line in range(height)]
    )


def _mark(row: Row) -> str:
    return " †" * ("cpu" in row)


def _name(operator: str) -> str:
    name, comma, variant = operator.partition(", ")
    return operator if " " in name and not name.startswith("torchtex") else f"`{name}`{comma}{variant}"


def _case(row: Row) -> str:
    height, width = row["size"]
    size = f"{row['batch']} x " * (row["batch"] > 1) + (
        f"{height}²" if height == width else f"{height} x {width}"
    )
    return ", ".join(f"{name} {value}" for name, value in row["changed"].items()) or size


def _ratio(ratio: float | None) -> str:
    """A loss is bold, and is never rounded up to a draw."""
    return "" if ratio is None else f"{figure(ratio)}x" if ratio >= 1 else f"**{figure(min(ratio, 0.99))}x**"


def _goal(verdict: Verdict) -> str:
    target = verdict.target[0].upper() + verdict.target[1:]
    return f"{target}: at {'most' if verdict.at_most else 'least'} {verdict.goal:g}"


def _value(verdict: Verdict) -> str:
    """With more digits where rounding would hide a miss."""
    text = figure(verdict.value)
    return f"{verdict.value:.2f}" if float(text.replace(",", "")) == verdict.goal else text


TABLES: dict[str, Callable[[], Table]] = {
    "hardware": hardware,
    "peers": peers,
    "general-targets": general_targets,
    "own-targets": partial(own_targets, "cpu"),
    "floors": floors,
    "others": others,
    "recipes": recipes,
    "commands": commands,
    "boundary-scoring": boundary_scoring,
    "h200": h200,
    "gpu-targets": gpu_targets,
}
