"""Compiles Numba kernels and spreads them over the threads that PyTorch is allowed."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import torch

# NaN and infinity keep their meaning; sums may be reordered, so that they vectorise.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
# Operations under which waking another thread costs more than it saves.
_WORTH_A_THREAD = 500_000


def jit(function: Callable[..., Any], *, fastmath: bool = True) -> Any:
    options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH if fastmath else False}
    try:
        return numba.njit(cache=True, **options)(function)  # type: ignore[call-overload]
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)  # type: ignore[call-overload]


def strict_jit(function: Callable[..., Any]) -> Any:
    """For kernels whose rounding must match the reference bit for bit."""
    return jit(function, fastmath=False)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process: threads do not survive a fork. Numba's own pool kills forked workers."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="torchtex")


def run_parallel(kernel: Callable[..., Any], count: int, *arguments: Any, item_cost: int) -> None:
    """Call `kernel(*arguments, start, stop)` over ranges that cover `range(count)`.

    `item_cost` is roughly the operations per item. The result must not depend on how the range is split.
    """
    threads = min(torch.get_num_threads(), count, count * item_cost // _WORTH_A_THREAD)
    if threads <= 1:
        kernel(*arguments, 0, count)
        return
    # A few pieces a thread, claimed as they go, so that a thread that starts late holds nobody up.
    pieces = min(count, 4 * threads)
    ranges = iter([(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)])

    def work() -> None:
        for start, stop in ranges:
            kernel(*arguments, start, stop)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
