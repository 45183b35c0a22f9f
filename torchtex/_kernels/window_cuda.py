"""Window statistics in Triton.

A program keeps the histograms of one row of its tile in registers and moves down. The codes that enter and
leave are spread over their windows by a product with a band of ones, which the tensor cores do exactly.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

MOST_BINS = 1024  # more would not fit in the registers
TILE_ROWS = 32


def window_mean(values: Tensor, window: int, transposed: bool, means: Tensor) -> Any:
    if values.dtype != torch.float32:
        return NotImplemented
    height, width = values.shape[-2:]
    across = torch.empty_like(values)
    grid = (triton.cdiv(values.numel(), 1024),)
    for source, target, length, stride in (values, across, width, 1), (across, means, height, width):
        side = min(window, 2 * length)
        _mean_along[grid](source, target, values.numel(), length, stride, side, transposed, BLOCK=1024)


def window_histogram(codes: Tensor, bins: int, window: int, histograms: Tensor) -> Any:
    return _launch(codes, None, None, histograms, bins, window)


def window_score(codes: Tensor, models: Tensor, window: int, embedding: Tensor | None, scores: Tensor) -> Any:
    if models.dtype != torch.float32:
        return NotImplemented
    return _launch(codes, models, embedding, scores, models.shape[2], window)


def _launch(
    codes: Tensor, models: Tensor | None, embedding: Tensor | None, result: Tensor, depth: int, window: int
) -> Any:
    if depth > MOST_BINS:
        return NotImplemented
    images, height, width = codes.shape
    bins = max(16, triton.next_power_of_2(depth))
    rows, columns, step, warps = (
        TILE_ROWS,
        64 if bins <= 256 else 16,
        32 if bins <= 128 else 16,
        4 if bins <= 128 else 8,
    )
    if models is not None and embedding is None and bins <= 64:
        # One warp sums over the bins with no barrier. Counts are exact, so the tiles may follow the batch.
        rows, columns, step, warps = 128 if codes.numel() >= 1 << 23 else TILE_ROWS, 32, 64, 1
    window = min(window, 2 * max(height, width))
    _slide[(images * triton.cdiv(height, rows) * triton.cdiv(width, columns),)](
        codes,
        models,
        embedding,
        result,
        height,
        width,
        WINDOW=window,
        CODES=depth if embedding is None else len(embedding),
        DEPTH=depth,
        CLASSES=0 if models is None else models.shape[0],
        CHOICES=0 if models is None else models.shape[1],
        BINS=bins,
        ROWS=rows,
        COLUMNS=columns,
        STEP=step,
        num_warps=warps,
        num_stages=1,
    )


@triton.jit
def _inside(position: tl.tensor, length: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    """The pixels inside a position's window, along one axis."""
    count = tl.minimum(position + (WINDOW - 1) // 2, length - 1) - tl.maximum(position - WINDOW // 2, 0) + 1
    return tl.maximum(count, 1).to(tl.float32)


@triton.jit
def _mean_along(
    values: tl.tensor,
    means: tl.tensor,
    count: tl.tensor,
    length: tl.tensor,
    stride: tl.tensor,
    WINDOW: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    position = (index // stride % length).to(tl.int32)
    before: tl.constexpr = (WINDOW - 1) // 2 if TRANSPOSED else WINDOW // 2
    sums = tl.zeros((BLOCK,), tl.float32)
    for step in range(WINDOW):
        other = position + (step - before)
        value = tl.load(
            values + index + (step - before) * stride, (index < count) & (other >= 0) & (other < length), 0.0
        )
        sums += value / _inside(other, length, WINDOW) if TRANSPOSED else value
    tl.store(means + index, sums if TRANSPOSED else sums / _inside(position, length, WINDOW), index < count)


@triton.jit
def _code_rows(
    codes: tl.tensor,
    embedding: tl.tensor,
    inside: tl.tensor,
    d: tl.tensor,
    CODES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """Each code as a vector: one-hot, or its row of the embedding."""
    code = tl.load(codes, inside, -1).to(tl.int32)[:, None]
    if embedding is None:
        rows = (code == d[None, :]).to(tl.float16)
    else:
        rows = tl.load(
            embedding + code * DEPTH + d[None, :], (code >= 0) & (code < CODES) & (d < DEPTH)[None, :], 0.0
        )
    return rows


@triton.jit
def _slide(
    codes: tl.tensor,
    models: tl.tensor,
    embedding: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    WINDOW: tl.constexpr,
    CODES: tl.constexpr,
    DEPTH: tl.constexpr,
    CLASSES: tl.constexpr,
    CHOICES: tl.constexpr,
    BINS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    across, down = tl.cdiv(width, COLUMNS), tl.cdiv(height, ROWS)
    image = (tl.program_id(0) // (across * down)).to(tl.int64)
    top, left = tl.program_id(0) // across % down * ROWS, tl.program_id(0) % across * COLUMNS
    x, d = left + tl.arange(0, COLUMNS), tl.arange(0, BINS)
    sums = tl.zeros((COLUMNS, BINS), tl.float32)
    for step in range(WINDOW - 1 + ROWS):
        entering = top - WINDOW // 2 + step
        leaving, y = entering - WINDOW, top + step - (WINDOW - 1)
        for first in range(0, COLUMNS + WINDOW - 1, STEP):
            source = left - WINDOW // 2 + first + tl.arange(0, STEP)
            inside = (source >= 0) & (source < width)
            row = codes + (image * height + entering) * width + source
            change = _code_rows(
                row, embedding, inside & (entering >= 0) & (entering < height), d, CODES, DEPTH
            )
            inside &= (step >= WINDOW) & (leaving >= 0) & (leaving < height)
            change -= _code_rows(row - WINDOW * width, embedding, inside, d, CODES, DEPTH)
            offset = source[None, :] - x[:, None] + WINDOW // 2
            band = ((offset >= 0) & (offset < WINDOW)).to(change.dtype)
            sums = tl.dot(band, change, sums, input_precision="tf32x3")
        if (y >= top) & (y < height):
            mean = sums * (1 / (_inside(y, height, WINDOW) * _inside(x, width, WINDOW)))[:, None]
            if models is None:
                at = ((image * DEPTH + d[None, :]) * height + y) * width + x[:, None]
                tl.store(result + at, mean, (x < width)[:, None] & (d < DEPTH)[None, :])
            else:
                for c in range(CLASSES):
                    least = tl.full((COLUMNS,), float("inf"), tl.float32)
                    for m in range(CHOICES):
                        model = tl.load(models + (c * CHOICES + m) * DEPTH + d, d < DEPTH, 0.0)[None, :]
                        terms = (mean - model) * (mean - model)
                        if embedding is None:
                            terms /= mean + tl.maximum(model, 1e-30)
                        least = tl.minimum(least, tl.sum(terms, 1))
                    score = least / 2 if embedding is None else tl.sqrt(least)
                    tl.store(result + ((image * CLASSES + c) * height + y) * width + x, score, x < width)
