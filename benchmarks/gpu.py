"""Run the CUDA tests, checks and benchmarks, and stop within ten minutes. Results are saved as they come."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.common import RESULTS
from benchmarks.speed.targets import GPU_KERNELS, PIPELINE

ROOT = Path(__file__).parent.parent
# Those with a target of their own, then the other kernels, which may be bound by memory.
JUDGED = (*GPU_KERNELS, PIPELINE, "RingWedge", "Laws", "FilterBank", "gaussian_blur", "assign_textons")
JUDGED += ("GaussianMixture", "local_histogram", "window_mean")
_NO_TESTS = 5  # pytest's status when it selects none


class Stage(NamedTuple):
    """Python command lines that run side by side, and are stopped after `share` of the whole time."""

    name: str
    lines: Sequence[Sequence[str]]
    share: float
    needed: bool = True  # else it takes what time is left, and need not finish


def stages(device: str, output: Path) -> list[Stage]:
    files = sorted(str(path) for path in ROOT.glob("tests/**/test_*.py"))
    shards = max(min((os.cpu_count() or 1) // 2, 8), 1)
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "cuda or triton"]
    options = ["--device", device, "--output", str(output)]
    timing = ["-m", "benchmarks", *options]
    return [
        Stage("tests", [[*pytest, *files[shard::shards]] for shard in range(shards)], 0.3),
        Stage("labels", [["-m", "benchmarks.precision", *options]], 0.4),
        Stage("jobs", [["-m", "benchmarks.gpu_jobs", *options]], 1),
        Stage("operators", [[*timing, "--only", *JUDGED, "--at", "64x512x512"]], 1, needed=False),
        Stage("one image", [[*timing, "--at", "512x512"]], 1, needed=False),
    ]


def run(plan: Sequence[Stage], seconds: float) -> dict[str, str]:
    """How each stage ended: "passed", "failed" or "stopped". Time that one does not use goes to the next."""
    start, outcomes = time.monotonic(), {}
    for stage in plan:
        threads = {"OMP_NUM_THREADS": "2"} if len(stage.lines) > 1 else {}
        options = {"cwd": ROOT, "env": os.environ | threads, "start_new_session": True}
        processes = [subprocess.Popen([sys.executable, *line], **options) for line in stage.lines]
        try:
            for process in processes:
                process.wait(max(start + stage.share * seconds - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            pass
        finally:
            statuses = {process.poll() for process in processes}
            for process in processes:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # with the compilers that it started
                    process.wait()
        failed = statuses - {0, _NO_TESTS, None}
        outcomes[stage.name] = "failed" if failed else "stopped" if None in statuses else "passed"
    return outcomes


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--output", type=Path, default=RESULTS, metavar="DIR")
    arguments = parser.parse_args(argv)
    if not torch.cuda.is_available():
        parser.error("this needs a GPU, and PyTorch finds none")
    plan = stages("cuda", arguments.output.resolve())
    outcomes = run(plan, 60 * arguments.minutes)
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return any(outcomes[s.name] == "failed" or (outcomes[s.name] == "stopped" and s.needed) for s in plan)


if __name__ == "__main__":
    sys.exit(main())
