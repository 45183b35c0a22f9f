"""Timing and recording, shared by the benchmarks. Run one as `python -m benchmarks.NAME`."""

import json
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

RESULTS = Path(__file__).parent / "results"
PACKAGES = ("numba", "numpy", "opencv", "pyedgeeval", "pymaxflow", "scikit", "scipy", "torch", "triton")


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call and its seconds, with the GPU's queue drained on both sides."""
    _synchronise()
    start = time.perf_counter()
    result = work()
    _synchronise()
    return result, time.perf_counter() - start


def race(contenders: Mapping[str, Callable[[], Any]], seconds: float = 1.0) -> dict[str, float]:
    """Each contender's median seconds. After a warm-up they take turns, three rounds of `seconds` / 3."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for work in contenders.values():
        work()
    for _ in range(3):
        for name, work in contenders.items():
            deadline = time.perf_counter() + seconds / 3 / len(contenders)
            times[name].append(timed(work)[1])
            while time.perf_counter() < deadline:
                times[name].append(timed(work)[1])
    return {name: statistics.median(values) for name, values in times.items()}


def record(name: str, rows: Sequence[Mapping[str, Any]], folder: Path = RESULTS) -> None:
    """Print `rows` as Markdown tables and save them, with versions and hardware, as `<name>.json`."""
    columns: list[str] = []
    for row in rows:
        if list(row) != columns:
            columns = list(row)
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        print("|", " | ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()), "|")
    folder.mkdir(parents=True, exist_ok=True)
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    text = f'{{"machine": {json.dumps(_machine())},\n"rows": [\n{lines}\n]}}\n'
    (folder / f"{name}.json").write_text(text, encoding="utf-8")


def _synchronise() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _machine() -> dict[str, Any]:
    versions = {d.name.lower(): d.version for d in distributions() if d.name.lower().startswith(PACKAGES)}
    return {
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_initialized() else None,
        "versions": dict(sorted(versions.items())),
    }
