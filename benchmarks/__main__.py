"""Time every public operator, module and command beside its peers. docs/speed.md has the method."""

import argparse
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import torch

from benchmarks.common import RESULTS, machine, save, saved
from benchmarks.speed import report
from benchmarks.speed.cases import OPERATORS
from benchmarks.speed.harness import measure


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
    device, quick = arguments.device, arguments.quick

    groups = {operator.group for operator in OPERATORS.values()}
    for name in arguments.only or ():
        if name not in {*OPERATORS, *groups}:
            parser.error(
                f"no operator or group is called {name}; nearest: {get_close_matches(name, OPERATORS)}"
            )
    wanted = arguments.only or groups
    plan = {
        name: [case for case in operator.cases(device, quick) if str(case) in (arguments.at or [str(case)])]
        for name, operator in OPERATORS.items()
        if name in wanted or operator.group in wanted
    }
    if not (plan := {name: cases for name, cases in plan.items() if cases}):
        parser.error(f"these operators have no case {' or '.join(arguments.at)}; see --list")
    if arguments.list:
        for name, cases in plan.items():
            print(f"{OPERATORS[name].group}: {name}:", *cases)
        return 0
    if device == "cuda":
        if not torch.cuda.is_available():
            parser.error("--device cuda needs a GPU, and PyTorch finds none")
        torch.cuda.init()

    file, folder = f"{'quick' if quick else 'speed'}-{device}", arguments.output or RESULTS
    before = saved(file, folder) if arguments.only or arguments.at else {"machine": None, "rows": []}
    if before["machine"] not in (None, machine()):
        parser.error(f"{folder / file}.json is from other hardware or versions; use --output, or run all")
    rows, fresh, earlier = before["rows"], [], saved(file)["rows"] + before["rows"]
    for name, cases in plan.items():
        replaced = {(name, str(case)) for case in cases}
        rows = [
            row
            for row in rows
            if row["operator"] != name or (arguments.at and (name, row["case"]) not in replaced)
        ]
        for row in measure(OPERATORS[name], cases, quick, earlier):
            print(report.line(row), flush=True)
            rows.append(row)
            fresh.append(row)
        if arguments.output or not quick:
            places = {name: place for place, name in enumerate(OPERATORS)}
            save(file, sorted(rows, key=lambda row: places.get(row["operator"], -1)), folder)
    if not quick:
        print(report.misses(fresh, device))
    wrong = [f"{row['operator']} at {row['case']}" for row in fresh if "disagrees" in row]
    if wrong:
        print("Results disagree with a peer's:", "; ".join(wrong), file=sys.stderr)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
