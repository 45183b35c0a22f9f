"""Other processes: first calls, commands and intruders. This file must not import torchtex or a peer."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import timed
from benchmarks.speed.memory import peak_megabytes


def foreign_seconds() -> float:
    """A clock of the processor time that has gone to other programs, or 0 if the system does not say."""
    totals = Path("/proc/stat")
    if not totals.exists():
        return 0
    user, nice, system, _, _, _, _, stolen = map(int, totals.read_text().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def first_call(work: Callable[[], Any], device: str) -> float:
    """The seconds to import what `work` needs and call it, in a process that has only imported PyTorch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_load_and_call, pickle.dumps(work), device).result()


def _load_and_call(pickled: bytes, device: str) -> float:
    torch.zeros(1, device=device)  # starts the GPU
    return timed(lambda: pickle.loads(pickled)())[1]


@dataclass(frozen=True)
class Command:
    """`torchtex ARGUMENTS`, run in an empty folder so that nothing resumes. It returns its peak megabytes."""

    arguments: Sequence[Any]
    environment: Mapping[str, str] = field(default_factory=dict)

    def __call__(self) -> float:
        line, peak = [sys.executable, "-m", "torchtex", *map(str, self.arguments)], 0.0
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
            environment = {**os.environ, **self.environment}
            with subprocess.Popen(line, cwd=folder, env=environment, stdout=log, stderr=log) as process:
                while process.poll() is None:
                    peak = max(peak, peak_megabytes(process.pid))
                    time.sleep(0.005)
            if process.returncode:
                log.seek(0)
                raise RuntimeError(f"{' '.join(line)} failed:\n{log.read()}")
        return peak
