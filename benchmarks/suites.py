"""Benchmarks whose rows are saved one by one, so that a long run can be stopped and resumed."""

import argparse
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.common import record, save, saved

Jobs = Mapping[str, Callable[[], dict[str, Any]]]  # what measures each named row


def run_suite(
    prefix: str, suites: Mapping[str, Callable[[Path, int], Jobs]], description: str | None
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("data", type=Path, help="holds brodatz, bsds, mosaics, outex and randen")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every N-th image")
    parser.add_argument("--resume", action="store_true", help="keep the rows that are already saved")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no row after this long")
    arguments, start = parser.parse_args(), time.perf_counter()
    name, jobs = f"{prefix}-{arguments.suite}", suites[arguments.suite](arguments.data, arguments.every)
    rows = {row["name"]: row for row in saved(name)["rows"] if arguments.resume}
    if any(row["every"] != arguments.every for row in rows.values()):
        parser.error("the saved rows have another --every")
    for job in [job for job in jobs if job not in rows]:
        rows[job] = {"name": job, "every": arguments.every, **jobs[job]()}
        save(name, [rows[job] for job in jobs if job in rows])
        if time.perf_counter() - start > arguments.seconds and len(rows) < len(jobs):
            parser.exit(3, f"{len(rows)} of {len(jobs)} rows are saved; go on with --resume\n")
    record(name, [rows[job] for job in jobs])
