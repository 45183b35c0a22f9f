"""Faulting in a large result 4 kB at a time takes longer than most kernels take to compute it."""

import ctypes
import mmap

from torch import Tensor

_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # Linux alone has it
_WORTHWHILE = 1 << 22  # bytes, as in NumPy


def on_huge_pages(fresh: Tensor) -> Tensor:
    """Ask for huge pages under a tensor that has not been written yet, and return it."""
    if _ADVICE is not None and fresh.is_cpu and fresh.nbytes >= _WORTHWHILE:
        skip = -fresh.data_ptr() % mmap.PAGESIZE
        length = (fresh.nbytes - skip) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(fresh.data_ptr() + skip), ctypes.c_size_t(length), _ADVICE)
    return fresh
