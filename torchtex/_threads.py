"""PyTorch's OpenMP threads, which spin for milliseconds after each operation in case another follows."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)

PERIOD = 0.04  # seconds between looks at whether other programs want the cores
CROWDED = 6  # times that they interrupt this one in a period. An idle machine does so once or twice


@contextmanager
def sharing_cores() -> Iterator[None]:
    """For long work of many small operations. Once other programs want the cores, threads stop spinning.

    Otherwise each operation waits for a thread that has lost its turn, and takes ten times as long.
    """
    if sys.platform != "linux" or openmp_parallel is None or torch.get_num_threads() == 1:
        yield
        return
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(finished,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(finished: threading.Event) -> None:
    before = _interruptions()
    while not finished.wait(PERIOD):
        before, last = _interruptions(), before
        if before - last >= CROWDED:
            _start_idle_team()
            finished.wait()


def _interruptions() -> int:
    import resource  # Windows has none

    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


def _start_idle_team() -> None:
    """With more threads than cores, GNU OpenMP hardly spins. These sleep until the calling thread ends.

    Its other controls are read only once, when PyTorch is imported.
    """
    assert openmp_parallel is not None
    openmp_parallel(ctypes.CDLL(None).free, None, len(os.sched_getaffinity(0)) + 1, 0)  # each frees nothing
