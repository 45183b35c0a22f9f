"""Time every public operator, module and command beside its peers. docs/speed.md has the method."""

import argparse
import sys
import traceback
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import torch

from benchmarks.common import RESULTS, machine, save, saved
from benchmarks.speed import report
from benchmarks.speed.cases import GROUPS, OPERATORS
from benchmarks.speed.harness import measure
from benchmarks.speed.table import Case, Row


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu", choices=["cpu", "cuda"])
    add("--quick", action="store_true", help="one small case each, to check that all runs and agrees")
    add("--only", nargs="+", metavar="NAME", help="operators or their groups; other saved rows are kept")
    add("--at", nargs="+", metavar="CASE", help="only these cases, such as 512x512 or 512x512,window=5")
    add("--output", type=Path, metavar="DIR", help="default: benchmarks/results, or nowhere with --quick")
    add("--list", action="store_true", help="print the operators and their cases")
    arguments = parser.parse_args(argv)
    try:
        plan = planned(arguments)
        if arguments.list:
            print(*(f"{name}: {' '.join(map(str, cases))}" for name, cases in plan.items()), sep="\n")
            return 0
        if arguments.device == "cuda":
            if not torch.cuda.is_available():
                raise ValueError("--device cuda needs a GPU, and PyTorch finds none")
            torch.cuda.init()
        kept = kept_rows(arguments)
    except ValueError as error:
        parser.error(str(error))

    fresh = run(plan, kept, arguments)
    if not arguments.quick:
        print(report.misses(fresh, arguments.device))
    agreed = {(row["operator"], row["case"]) for row in fresh if "disagrees" not in row}
    wrong = [f"{name} at {case}" for name in plan for case in plan[name] if (name, str(case)) not in agreed]
    if wrong:
        print("Not timed, or in disagreement with a peer:", "; ".join(wrong), file=sys.stderr)
    return int(bool(wrong))


def planned(arguments: argparse.Namespace) -> dict[str, list[Case]]:
    wanted, plan = arguments.only or GROUPS, {}
    for name in wanted:
        if name not in {*OPERATORS, *GROUPS}:
            nearest = ", ".join(get_close_matches(name, [*OPERATORS, *GROUPS])) or "see --list"
            raise ValueError(f"--only takes operators or groups, got {name}; nearest: {nearest}")
    for name, operator in OPERATORS.items():
        cases = operator.cases(arguments.device, arguments.quick)
        cases = [case for case in cases if not arguments.at or str(case) in arguments.at]
        if cases and (name in wanted or operator.group in wanted):
            plan[name] = cases
    if missing := set(arguments.at or ()) - {str(case) for cases in plan.values() for case in cases}:
        raise ValueError(f"--at takes cases of these operators, got {' '.join(sorted(missing))}; see --list")
    return plan


def file_name(arguments: argparse.Namespace) -> str:
    return f"{'quick' if arguments.quick else 'speed'}-{arguments.device}"


def kept_rows(arguments: argparse.Namespace) -> list[Row]:
    """The saved rows that this run adds to. Those from other hardware say which; no operator mixes two."""
    before = saved(file_name(arguments), arguments.output or RESULTS)
    if before["machine"] == machine():
        return before["rows"]
    if before["rows"] and arguments.at:
        raise ValueError(
            "the saved rows are from other hardware or versions; use --output, or leave out --at"
        )
    return [{"cpu": before["machine"]["cpu"]} | row for row in before["rows"]] if arguments.only else []


def run(plan: Mapping[str, Sequence[Case]], kept: Sequence[Row], arguments: argparse.Namespace) -> list[Row]:
    """The new rows. Each operator's are saved as it ends, so a stopped run loses little."""
    rows, fresh = {(row["operator"], row["case"]): row for row in kept}, []
    order = [
        (name, str(c)) for name, o in OPERATORS.items() for c in o.cases(arguments.device, arguments.quick)
    ]
    earlier = [*saved(file_name(arguments))["rows"], *kept]
    for name, cases in plan.items():
        try:
            for row in measure(OPERATORS[name], cases, arguments.quick, earlier):
                print(report.line(row), flush=True)
                rows[name, row["case"]] = row
                fresh.append(row)
        except Exception:  # the other operators are still worth their time
            traceback.print_exc()
        if arguments.output or not arguments.quick:
            save(
                file_name(arguments), [rows[key] for key in order if key in rows], arguments.output or RESULTS
            )
    return fresh


if __name__ == "__main__":
    sys.exit(main())
