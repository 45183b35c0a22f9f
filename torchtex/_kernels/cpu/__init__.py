"""Compiles Numba kernels and spreads them over the threads that PyTorch is allowed."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from inspect import getfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import torch

from torchtex._threads import openmp_parallel

# NaN and infinity keep their meaning; sums may be reordered, so that they vectorise.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
# Operations under which a piece of work takes less time than handing it to a thread.
_WORTH_A_PIECE = 100_000
_PIECES_A_THREAD = 3  # claimed as they go, so that a thread that starts late holds nobody up

# PyTorch's OpenMP threads spin for a while after each operation, which halves the speed of any other pool.
# So kernels run on those threads, where the build has them and no fork has left them behind.
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_PROCESS = os.getpid()


def jit(function: Callable[..., Any], *, fastmath: bool = True, inline: bool = False) -> Any:
    function.__qualname__ += "_" + _digest(Path(getfile(function)).parent)  # which names the cache's files
    flags = _FAST_MATH if fastmath else False
    options = {"nogil": True, "error_model": "numpy", "fastmath": flags, "forceinline": inline}
    if inline:
        # Counting references takes calls, which empty the registers. Entry points only take time to compile.
        return numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


def inline_jit(function: Callable[..., Any]) -> Any:
    """For the step of an inner loop, whose results must stay in registers. Only kernels may call it."""
    return jit(function, fastmath=False, inline=True)


def strict_jit(function: Callable[..., Any]) -> Any:
    """For kernels whose rounding must match the reference bit for bit."""
    return jit(function, fastmath=False)


def run_parallel(kernel: Any, count: int, *arguments: Any, item_cost: int) -> None:
    """Call `kernel(*arguments, start, stop)` over ranges that cover `range(count)`.

    `item_cost` is roughly the operations per item. The result must not depend on how the range is split.
    """
    threads = torch.get_num_threads()
    worthwhile = count * item_cost // _WORTH_A_PIECE
    if min(threads, count) == 1 or worthwhile < threads:
        kernel(*arguments, 0, count)
        return
    pieces = min(count, worthwhile, _PIECES_A_THREAD * threads)
    spans = pairwise([count * piece // pieces for piece in range(pieces + 1)])
    errors = []

    def work(_: object) -> None:
        try:
            for start, stop in spans:  # which all the threads draw from
                kernel(*arguments, start, stop)
        except BaseException as error:  # it cannot pass through OpenMP
            errors.append(error)

    if openmp_parallel and os.getpid() == _PROCESS:
        openmp_parallel(_Callback(work), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(work, range(threads))
    if errors:
        raise errors[0]


@cache
def _digest(folder: Path) -> str:
    """Of all that a kernel in this folder may compile in. Numba's cache watches only a kernel's own file."""
    sources = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")} - {folder / "cuda.py"})
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]
