"""Quotas, read from the files that Linux shows in a container or under a job scheduler."""

import os
from pathlib import Path

import pytest

from torchtex.runs import machine

GB = 1 << 30
HOST = {"proc/meminfo": f"MemTotal: {200 << 20} kB\nMemAvailable: {100 << 20} kB\n"}
MACHINES = {
    "no quota": (
        {"proc/self/cgroup": "0::/\n", "cpu.max": "max 100000\n", "memory.max": "max\n"},
        (64, 100 * GB),
    ),
    "container": (
        {
            "proc/self/cgroup": "0::/\n",
            "cpu.max": "250000 100000\n",
            "memory.max": f"{4 * GB}\n",
            "memory.stat": f"anon {GB}\nfile {2 * GB}\n",
        },
        (3, 3 * GB),
    ),
    "scheduler": (
        {
            "proc/self/cgroup": "0::/job/step\n",
            "job/cpu.max": "800000 100000\n",
            "job/step/cpu.max": "max 100000\n",
            "job/memory.max": f"{8 * GB}\n",
        },
        (8, 8 * GB),
    ),
    "container with the first cgroups": (
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:cpuset:/\n",
            "cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
            "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": f"{6 * GB}\n",
            "memory/memory.stat": f"cache 5\ntotal_rss {GB}\n",
        },
        (2, 5 * GB),
    ),
}


@pytest.mark.parametrize("name", MACHINES)
def test_quotas(name, monkeypatch):
    files, (cores, memory) = MACHINES[name]
    for file, text in (HOST | files).items():
        path = Path(file if file.startswith("proc") else f"sys/fs/cgroup/{file}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(machine, "ROOT", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.cores(), machine.free_memory()) == (cores, memory)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert (machine.cores(), machine.free_memory()) == (cores // 2, memory / 2)
