"""CIELAB in Numba. Its powers come from Newton's method, which vectorises where `pow` does not."""

from typing import Any

import numpy as np
import torch
from numpy import float32 as single
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.lab import DARK_SRGB, DARK_XYZ, MATRIX

_BLOCK = 512  # pixels
_ONE = 1064_850_000  # a little under the bits of 1.0, which centres the error of a first guess


def srgb_to_lab(images: Tensor, result: Tensor) -> Any:
    if images.dtype != torch.float32:
        return NotImplemented
    arrays = images.flatten(2).numpy(), np.array(MATRIX, single), result.flatten(2).numpy()
    run_parallel(_convert, len(images) * -(-arrays[0].shape[2] // _BLOCK), *arrays, item_cost=20 * _BLOCK)


@jit
def _convert(images: np.ndarray, matrix: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    _, channels, pixels = images.shape
    blocks, linear, roots = -(-pixels // _BLOCK), np.empty((3, _BLOCK), single), np.empty((3, _BLOCK), single)
    for item in range(start, stop):
        n, first = item // blocks, item % blocks * _BLOCK
        length = min(_BLOCK, pixels - first)
        for c in range(channels):
            values = images[n, c, first:]
            for i in range(length):
                x = (values[i] + single(0.055)) * single(1 / 1.055)
                y = _guess(x, 5)
                for _ in range(3):
                    y *= single(1.2) - single(0.2) * x * y * (y * y) ** 2
                linear[c, i] = (
                    values[i] * single(1 / 12.92) if values[i] <= single(DARK_SRGB) else (x * y) ** 3
                )
        red, green, blue = linear[0], linear[channels // 2], linear[channels - 1]
        for c in range(3):
            r, g, b = matrix[c]
            for i in range(length):
                x = r * red[i] + g * green[i] + b * blue[i]
                y = _guess(x, 3)
                for _ in range(3):
                    y += y * (single(1 / 3) - single(1 / 3) * x * y * (y * y))
                roots[c, i] = single(7.787) * x + single(4 / 29) if x <= single(DARK_XYZ) else x * y * y
        lightness, redness, yellowness = result[n, 0, first:], result[n, 1, first:], result[n, 2, first:]
        for i in range(length):
            lightness[i] = single(116) * roots[1, i] - single(16)
        for i in range(length):
            redness[i] = single(500) * (roots[0, i] - roots[1, i])
            yellowness[i] = single(200) * (roots[1, i] - roots[2, i])


@jit
def _guess(x: Any, root: int) -> Any:
    """x to the power -1 / `root`, within 4%. A float's bits, read as an integer, are nearly its logarithm."""
    bits = single(_ONE * (1 + 1 / root)) - single(single(x).view(np.int32)) * single(1 / root)
    return np.int32(bits).view(single)
