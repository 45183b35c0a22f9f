"""The cores and memory that this rank may use. A container or a job scheduler may allow less than exists."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchtex.runs import ranks

ROOT = Path("/")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        limit = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if limit and limit[0].isdecimal():  # "max" and -1 mean no quota
            allowed = min(allowed, math.ceil(int(limit[0]) / int(limit[1])))
    return max(allowed // (ranks.local_count() or 1), 1)


def free_memory() -> float:
    """In bytes. Cached files count as free, since the kernel gives them up."""
    free = [1024 * _figure(ROOT / "proc/meminfo", "MemAvailable:", default=math.inf)]
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdecimal():
            free.append(int(limit[0]) - _figure(group / "memory.stat", "anon", "total_rss", default=0))
    return min(free) / (ranks.local_count() or 1)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, in either version of cgroups. The limits of all hold."""
    for line in _words(ROOT / "proc/self/cgroup"):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (ROOT / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def _figure(path: Path, *names: str, default: float) -> float:
    words = _words(path)
    return next((int(words[words.index(name) + 1]) for name in names if name in words), default)


def _words(*paths: Path) -> list[str]:
    with suppress(OSError):
        return [word for path in paths for word in path.read_text().split()]
    return []
