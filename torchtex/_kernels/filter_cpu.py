"""Numba kernels for direct and separable filters: each pads a tile in cache, then runs every kernel on it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import jit, run_parallel
from torchtex._kernels.simd import load, splat, store

_LANES = 64  # eight AVX2 registers, enough to hide the latency of a multiply-add
_ROWS, _COLUMNS = 64, 512


def filter_direct(images: Tensor, kernels: Tensor, result: Tensor) -> Any:
    return _over_tiles(_direct, kernels.shape[1] * kernels.shape[2], images, kernels, result)


def filter_separable(images: Tensor, columns: Tensor, rows: Tensor, result: Tensor) -> Any:
    return _over_tiles(_separable, columns.shape[1] + rows.shape[1], images, columns, rows, result)


def _over_tiles(kernel: Any, taps: int, *tensors: Tensor) -> Any:
    result = tensors[-1]
    if result.dtype != torch.float32:
        return NotImplemented
    count, _, height, width = result.shape
    tiles = count * -(-height // _ROWS) * -(-width // _COLUMNS)
    cost = result.numel() // tiles * (taps + 8) // 4
    return run_parallel(kernel, tiles, *(tensor.numpy() for tensor in tensors), item_cost=cost)


@jit
def mirror(index: int, length: int) -> int:
    while not 0 <= index < length:
        index = 0 if length == 1 else -index if index < 0 else 2 * length - 2 - index
    return index


@jit
def locate(tile: int, height: int, width: int, rows: int, columns: int) -> tuple[int, int, int, int, int]:
    """The image, top, left, height and width of a numbered tile."""
    down, across = -(-height // rows), -(-width // columns)
    top, left = tile // across % down * rows, tile % across * columns
    return tile // (across * down), top, left, min(rows, height - top), min(columns, width - left)


@jit
def copy_padded(image: np.ndarray, top: int, left: int, rows: int, columns: int, tile: np.ndarray) -> None:
    """Copy a part of the image to the corner of `tile`, mirrored where it lies beyond the edge."""
    height, width = image.shape
    first = max(-left, 0)
    last = first + (min(width - left, columns) - first) // 8 * 8
    for y in range(rows):
        row = mirror(top + y, height)
        for x in range(first, last, 8):
            store(tile, y * tile.shape[1] + x, load(image, row * width + left + x, 8))
    for x in range(columns - last + first):
        x += 0 if x < first else last - first
        column = mirror(left + x, width)
        for y in range(rows):
            tile[y, x] = image[mirror(top + y, height), column]


@jit
def _store_some(result: np.ndarray, index: int, vector: Any, count: int, spare: np.ndarray) -> None:
    store(spare, 0, vector)
    for lane in range(count):
        store(result, index + lane, load(spare, lane, 1))


@jit
def _direct(images: np.ndarray, kernels: np.ndarray, result: np.ndarray, start: int, stop: int) -> None:
    _, count, height, width = result.shape
    _, tall, wide = kernels.shape
    stride = min(width, _COLUMNS) + wide + _LANES
    tile, spare = np.zeros((_ROWS + tall, stride), np.float32), np.zeros((1, _LANES), np.float32)
    for number in range(start, stop):
        n, top, left, rows, columns = locate(number, height, width, _ROWS, _COLUMNS)
        copy_padded(images[n], top - tall // 2, left - wide // 2, rows + tall - 1, columns + wide - 1, tile)
        for k in range(count):
            for y in range(rows):
                origin = ((n * count + k) * height + top + y) * width + left
                for x in range(0, columns, _LANES):
                    total = splat(0, _LANES)
                    for i in range(tall):
                        at = (y + i) * stride + x
                        for j in range(wide):
                            total += load(tile, at + j, _LANES) * splat(kernels[k, i, j], _LANES)
                    if x + _LANES <= columns:
                        store(result, origin + x, total)
                    else:
                        _store_some(result, origin + x, total, columns - x, spare)


@jit
def _separable(
    images: np.ndarray, down: np.ndarray, across: np.ndarray, result: np.ndarray, start: int, stop: int
) -> None:
    _, count, height, width = result.shape
    tall, wide = down.shape[1], across.shape[1]
    stride = (min(width, _COLUMNS) + wide + _LANES + 15) // 16 * 16
    tile, spare = np.zeros((_ROWS + tall, stride), np.float32), np.zeros((1, _LANES), np.float32)
    line = np.zeros((1, stride), np.float32)
    for number in range(start, stop):
        n, top, left, rows, columns = locate(number, height, width, _ROWS, _COLUMNS)
        copy_padded(images[n], top - tall // 2, left - wide // 2, rows + tall - 1, columns + wide - 1, tile)
        for k in range(count):
            for y in range(rows):
                for x in range(0, columns + wide - 1, _LANES):
                    total = splat(0, _LANES)
                    for i in range(tall):
                        total += load(tile, (y + i) * stride + x, _LANES) * splat(down[k, i], _LANES)
                    store(line, x, total)
                origin = ((n * count + k) * height + top + y) * width + left
                for x in range(0, columns, _LANES):
                    total = splat(0, _LANES)
                    for j in range(wide):
                        total += load(line, x + j, _LANES) * splat(across[k, j], _LANES)
                    if x + _LANES <= columns:
                        store(result, origin + x, total)
                    else:
                        _store_some(result, origin + x, total, columns - x, spare)
