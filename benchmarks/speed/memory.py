"""Peak memory. On the CPU it is resident memory, which counts every library's arrays alike."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import timed

_RESET = Path("/proc/self/clear_refs")
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if _RESET.exists() else None


def weighed(work: Callable[[], Any], device: str) -> tuple[Any, float, float | None]:
    """The result of one call, its seconds, and the megabytes that it added. Those need a GPU or glibc."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return *timed(work), (torch.cuda.max_memory_allocated() - before) / 1e6
    if _trim is None:
        return *timed(work), None
    _trim(0)  # freed pages would be reused unseen
    _RESET.write_text("5")
    before = peak_megabytes()
    return *timed(work), max(peak_megabytes() - before, 0)


def peak_megabytes(process: int | str = "self") -> float:
    """The most that a process has had resident, or 0 if the system does not say."""
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 / 1e6 if found else 0
