"""Direction votes in Numba. The arctangent is a polynomial, which vectorises."""

from typing import Any

import numpy as np
import torch
from numpy import float32 as single
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._kernels.votes import TINY
from torchtex._kernels.window.cpu import window_mean

_BLOCK = 2048  # pixels
_CACHED = 1 << 19  # votes, which are averaged before the next are made
# atan(t) / t in powers of t², from the highest: a least-squares fit on [0, 1], right to 1e-7.
_SERIES = np.array(
    [-0.00396013, 0.02150880, -0.05538107, 0.09601612, -0.13892024, 0.19943078, -0.33329538, 0.99999925]
)


def direction_votes(moments: Tensor, gains: Tensor, bins: int, window: int, means: Tensor) -> Any:
    if moments.dtype != torch.float32:
        return NotImplemented
    together = max(_CACHED // means[0, 0].numel(), 1)
    buffer = on_huge_pages(torch.empty_like(means.flatten(0, 1)[:together]))
    parts = (t.flatten(0, 1).split(together) for t in (moments, gains.repeat(len(moments), 1), means))
    for planes, some_gains, results in zip(*parts, strict=True):
        votes = buffer[: len(planes)]
        arrays = planes.flatten(2).numpy(), some_gains.numpy(), votes.flatten(2).numpy()
        blocks = len(planes) * -(-arrays[0].shape[2] // _BLOCK)
        run_parallel(_vote, blocks, *arrays, item_cost=_BLOCK * (8 + bins))
        window_mean(votes, window, False, results)


@jit
def _vote(moments: np.ndarray, gains: np.ndarray, votes: np.ndarray, start: int, stop: int) -> None:
    _, bins, pixels = votes.shape
    blocks, half = -(-pixels // _BLOCK), single(bins / 2)
    positions, magnitudes = np.empty(_BLOCK, single), np.empty(_BLOCK, single)
    for item in range(start, stop):
        n, first = item // blocks, item % blocks * _BLOCK
        length, gain = min(_BLOCK, pixels - first), gains[n]
        traces, cosines, sines = moments[n, 0, first:], moments[n, 1, first:], moments[n, 2, first:]
        for i in range(length):
            cos, sin = cosines[i], sines[i]
            squared = cos * cos + sin * sin
            isotropic = squared < single(TINY**2)
            largest = (traces[i] + (single(0) if isotropic else np.sqrt(squared))) * single(0.5)
            magnitudes[i] = gain * largest / np.sqrt(largest + single(TINY))
            positions[i] = _turns(sin, single(1) if isotropic else cos) * single(bins)
        for centre in range(bins):
            line = votes[n, centre, first:]
            for i in range(length):
                share = abs(abs(positions[i] - single(centre)) - half) + (single(1) - half)
                line[i] = (share if share > 0 else single(0)) * magnitudes[i]


@jit
def _turns(y: Any, x: Any) -> Any:
    """The angle of (x, y) as a share of the circle, from 0 to 1."""
    steep = abs(y) > abs(x)
    t = (abs(x) if steep else abs(y)) / (abs(y) if steep else abs(x))
    square, series = t * t, single(0)
    for index in range(len(_SERIES)):
        series = series * square + single(_SERIES[index])
    angle = series * t * single(0.5 / np.pi)
    angle = single(0.25) - angle if steep else angle
    angle = single(0.5) - angle if x < 0 else angle
    return single(1) - angle if y < 0 else angle
