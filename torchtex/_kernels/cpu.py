"""Compiles Numba kernels and spreads them over the threads that PyTorch is allowed."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
import torch

# NaN and infinity keep their meaning; sums may be reordered, so that they vectorise.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
# Operations under which waking another thread costs more than it saves.
_WORTH_A_THREAD = 200_000

# PyTorch's OpenMP threads spin for a while after each operation, which halves the speed of any other pool.
# So kernels run on those threads, where the build has them and no fork has left them behind.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_PROCESS = os.getpid()

# Numba's cache watches only a kernel's own file, but kernels compile in helpers and constants from others.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def jit(function: Callable[..., Any], *, fastmath: bool = True, inline: bool = False) -> Any:
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"  # which names the cache's files
    flags = _FAST_MATH if fastmath else False
    options = {"nogil": True, "error_model": "numpy", "fastmath": flags, "forceinline": inline}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


def inline_jit(function: Callable[..., Any]) -> Any:
    """For the step of an inner loop, whose results must stay in registers."""
    return jit(function, inline=True)


def strict_jit(function: Callable[..., Any]) -> Any:
    """For kernels whose rounding must match the reference bit for bit."""
    return jit(function, fastmath=False)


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
    errors: list[BaseException] = []

    def work(_: object) -> None:
        try:
            for start, stop in ranges:
                kernel(*arguments, start, stop)
        except BaseException as error:  # ctypes would swallow it
            errors.append(error)

    if _openmp_parallel and os.getpid() == _PROCESS:
        _openmp_parallel(_Callback(work), None, torch.get_num_threads(), 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(work, range(threads))
    if errors:
        raise errors[0]
