import itertools
import os
import sys
import time

import pytest
import torch

from torchtex import _threads

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not _threads.openmp_parallel, reason="needs GNU OpenMP"
)


def threads():
    return set(os.listdir("/proc/self/task"))


def soon(condition):
    return any(condition() or time.sleep(0.01) for _ in range(2000))


@pytest.mark.parametrize("crowded", [False, True])
def test_an_idle_team_lives_only_while_the_cores_are_crowded(monkeypatch, crowded):
    looks = []
    counts = itertools.count(0, _threads.CROWDED if crowded else 1)
    monkeypatch.setattr(_threads, "_interruptions", lambda: looks.append(1) or next(counts))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    before = threads()
    with _threads.sharing_cores():
        if crowded:
            assert soon(lambda: len(threads() - before) > len(os.sched_getaffinity(0)))
        else:
            assert soon(lambda: len(looks) > 3)
            assert len(threads() - before) == 1
    assert soon(lambda: threads() <= before)
