"""What the peers on NumPy and CuPy arrays share."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from benchmarks.speed.table import Peer

_WORTH_THREADS = 200**2  # pixels


def on_all_cores(work: Callable[[Any], Any], items: Iterable[Any], pixels: int) -> list[Any]:
    """OpenCV and scikit-image mostly use one core, but release the GIL. So their planes go to threads."""
    items = list(items)
    return list((_pool().map if len(items) > 1 and pixels >= _WORTH_THREADS else map)(work, items))


def planes_of(images: np.ndarray, depth: int, fill: Callable[..., Any], parts: int = 1) -> np.ndarray:
    """`(B, depth, H, W)`, where `fill(image, part, planes)` writes each of `parts` equal runs of planes."""
    result = np.empty((len(images), parts, depth // parts, *images.shape[1:3]), np.float32)
    jobs = np.ndindex(result.shape[:2])
    on_all_cores(lambda job: fill(images[job[0]], job[1], result[job]), jobs, result[0, 0, 0].size)
    return result.reshape(len(images), depth, *images.shape[1:3])


def in_ndimage(function: Callable[..., Any], *tensors: Tensor) -> dict[str, Peer]:
    """`function(numpy, ndimage, *arrays)` by SciPy, or on a GPU by CuPy if that is installed."""
    if tensors[0].is_cpu:
        arrays = [tensor.numpy() for tensor in tensors]
        return {"SciPy": Peer(lambda: function(np, scipy.ndimage, *arrays))}
    if not find_spec("cupy"):
        return {}
    import cupy
    import cupyx.scipy.ndimage

    arrays = [cupy.from_dlpack(tensor) for tensor in tensors]
    return {"CuPy": Peer(lambda: function(cupy, cupyx.scipy.ndimage, *arrays), on_gpu=True, prepares=True)}


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())
