"""Catchment basins by steepest descent, which visits pixels in order and needs no priority queue."""

import numpy as np

from torchtex._kernels.cpu import strict_jit

_NOWHERE = -1


def basins(heights: np.ndarray) -> np.ndarray:
    """The int64 basin of each pixel of `(H, W)` finite heights, numbered by their minima in reading order.

    Water runs to the lowest of four neighbours, and across level ground to its nearest outlet.
    """
    walled = np.pad(heights, 1, constant_values=np.nan)
    labels = np.full(walled.shape, _NOWHERE)
    _drain(walled.ravel(), walled.shape[1], labels.ravel(), *np.empty((2, walled.size), np.int32))
    return labels[1:-1, 1:-1].copy()


@strict_jit
def _drain(
    heights: np.ndarray, width: int, labels: np.ndarray, outlets: np.ndarray, queue: np.ndarray
) -> None:
    pixels, steps, count = range(width, len(heights) - width), (-width, -1, 1, width), 0
    outlets[:] = _NOWHERE
    for pixel in pixels:
        lowest = heights[pixel]
        for step in steps:
            if heights[pixel + step] < lowest:
                lowest, outlets[pixel] = heights[pixel + step], pixel + step
    for pixel in pixels:
        for step in steps:
            if heights[pixel + step] == heights[pixel] and outlets[pixel] != _NOWHERE:
                queue[count] = pixel
                count += 1
                break
    _spread_on_level(heights, width, outlets, queue, count)
    count = 0
    for pixel in pixels:
        if outlets[pixel] == _NOWHERE and not np.isnan(heights[pixel]):  # a minimum
            labels[pixel], outlets[pixel], queue[0] = count, pixel, pixel
            _spread_on_level(heights, width, outlets, queue, np.intp(1))
            count += 1
    for pixel in pixels:
        if outlets[pixel] != _NOWHERE:
            end = pixel
            while labels[end] == _NOWHERE:
                end = outlets[end]
            passed = pixel
            while passed != end:
                labels[passed], passed = labels[end], outlets[passed]


@strict_jit
def _spread_on_level(
    heights: np.ndarray, width: int, outlets: np.ndarray, queue: np.ndarray, count: int
) -> None:
    """Level ground without an outlet drains towards the nearest of the first `count` pixels of the queue."""
    done = 0
    while done < count:
        pixel = queue[done]
        done += 1
        for other in pixel - width, pixel - 1, pixel + 1, pixel + width:
            if heights[other] == heights[pixel] and outlets[other] == _NOWHERE:
                outlets[other], queue[count] = pixel, other
                count += 1
