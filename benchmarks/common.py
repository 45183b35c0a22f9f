"""Timing and recording, shared by the benchmarks."""

import json
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

RESULTS = Path(__file__).parent / "results"
PACKAGES = ("cupy", "kornia", "numba", "numpy", "opencv", "pyedgeeval", "pymaxflow", "sci", "torch", "triton")


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call and its seconds, with the GPU's queue drained on both sides."""
    _synchronise()
    start = time.perf_counter()
    result = work()
    _synchronise()
    return result, time.perf_counter() - start


def take_turns(contenders: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, list[float]]:
    """The seconds of each call, over three rounds that last `seconds` in all, or one call each if longer."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(3):
        for name, work in contenders.items():
            deadline = time.perf_counter() + seconds / 3 / len(contenders)
            times[name].append(timed(work)[1])
            while time.perf_counter() < deadline:
                times[name].append(timed(work)[1])
    return times


def record(name: str, rows: Sequence[Mapping[str, Any]], folder: Path = RESULTS) -> None:
    """Print `rows` as Markdown tables, and `save` them."""
    columns: list[str] = []
    for row in rows:
        if list(row) != columns:
            columns = list(row)
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        print("|", " | ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()), "|")
    save(name, rows, folder)


def save(name: str, rows: Sequence[Mapping[str, Any]], folder: Path = RESULTS) -> None:
    """Write `rows`, with versions and hardware, as `<name>.json`."""
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    text = f'{{"machine": {json.dumps(machine())},\n"rows": [\n{lines}\n]}}\n'
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{name}.part"  # a run may be stopped at any moment
    draft.write_text(text, encoding="utf-8")
    draft.replace(folder / f"{name}.json")


def saved(name: str, folder: Path = RESULTS) -> dict[str, Any]:
    """What `save` wrote: "machine" and "rows". With no file, there are no rows."""
    path = folder / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"machine": None, "rows": []}


def machine() -> dict[str, Any]:
    return {
        "cpu": f"{_processor()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_initialized() else None,
        "versions": _versions(),
    }


def _synchronise() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return named[1] if named else platform.machine()


@cache
def _versions() -> dict[str, str]:
    found = {d.name.lower(): d.version for d in distributions() if d.name.lower().startswith(PACKAGES)}
    return dict(sorted(found.items()))
