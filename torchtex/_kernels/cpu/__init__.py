"""Compiles Numba kernels and spreads them over the threads that PyTorch is allowed."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from torchtex._kernels.cpu.team import launch

# NaN and infinity keep their meaning; sums may be reordered, so that they vectorise.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
# Operations under which waking another thread costs more than it saves.
_WORTH_A_THREAD = 30_000

# PyTorch's OpenMP threads spin for a while after each operation, which halves the speed of any other pool.
# So kernels run on those threads, where the build has them and no fork has left them behind.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_OPENMP = _openmp_parallel and ctypes.cast(_openmp_parallel, ctypes.c_void_p).value
_PROCESS = os.getpid()
_launchers: dict[Any, tuple[Any, int]] = {}

# Numba's cache watches only a kernel's own file, but kernels compile in helpers and constants from others.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))))


def jit(function: Callable[..., Any], *, fastmath: bool = True, inline: bool = False) -> Any:
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"  # which names the cache's files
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
    The arguments are arrays and numbers.
    """
    threads = min(torch.get_num_threads(), count, count * item_cost // _WORTH_A_THREAD)
    if threads <= 1:
        kernel(*arguments, 0, count)
        return
    # A few pieces a thread, claimed as they go, so that a thread that starts late holds nobody up.
    pieces = min(count, 4 * threads)
    if _OPENMP and os.getpid() == _PROCESS:
        launcher, address = _compiled(kernel, arguments)
        if not launcher(_OPENMP, torch.get_num_threads(), address, count, pieces, arguments):
            raise MemoryError(
                f"the kernel {kernel.__name__} ran out of memory"
            )  # nothing else can fail there
        return
    ends = [count * piece // pieces for piece in range(pieces + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(partial(kernel, *arguments), ends, ends[1:]))


def _compiled(kernel: Any, arguments: tuple[Any, ...]) -> tuple[Any, int]:
    """A compiled `launch`, and the address of the kernel's code, for arguments of these types."""
    key = (
        kernel,
        *[(a.dtype, a.ndim, a.flags.num) if isinstance(a, np.ndarray) else type(a) for a in arguments],
    )
    if key not in _launchers:  # `typeof` is too slow for every call
        signature = tuple(map(numba.typeof, (*arguments, 0, 0)))
        kernel.compile(signature)
        code = kernel.overloads[signature]
        # A name for each signature: processes that add two to one cache at once can mix them up.
        own = FunctionType(launch.__code__, launch.__globals__)
        own.__qualname__ += f"_{hashlib.sha256(str(signature).encode()).hexdigest()[:8]}"
        _launchers[key] = jit(own), code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
    return _launchers[key]
