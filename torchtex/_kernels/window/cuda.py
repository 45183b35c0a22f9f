"""Window statistics in Triton.

A program keeps the histograms of one row of its tile in registers and moves down. The codes that enter and
leave are spread over their windows by a product with a band of ones, which the tensor cores do exactly.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_tile

MOST_BINS = 1024  # more would not fit in the registers
MOST_ROWS = 2048  # of a window: float16 counts no further
TILE_ROWS = 32


def window_mean(values: Tensor, window: int, transposed: bool, means: Tensor) -> Any:
    height, width = values.shape[-2:]
    if values.dtype != torch.float32 or height * width >= 1 << 31:
        return NotImplemented
    window = min(window, 2 * max(height, width))
    rows, columns, turned = min(1 << window.bit_length() - 1, 16), 128, torch.empty_like(values)
    for source, target, tall, wide in (values, turned, height, width), (turned, means, width, height):
        tiles = values.shape[:-2].numel() * triton.cdiv(tall, rows) * triton.cdiv(wide, columns)
        _mean_down[(tiles,)](source, target, tall, wide, window, transposed, ROWS=rows, COLUMNS=columns)


def window_histogram(codes: Tensor, bins: int, window: int, histograms: Tensor) -> Any:
    return _launch(codes, None, None, histograms, bins, window)


def window_score(codes: Tensor, models: Tensor, window: int, embedding: Tensor | None, scores: Tensor) -> Any:
    if models.dtype != torch.float32:
        return NotImplemented
    return _launch(codes, models, embedding, scores, models.shape[2], window)


def _launch(
    codes: Tensor, models: Tensor | None, embedding: Tensor | None, result: Tensor, depth: int, window: int
) -> Any:
    images, height, width = codes.shape
    if depth > MOST_BINS or min(window, height) > MOST_ROWS:
        return NotImplemented
    bins = max(16, triton.next_power_of_2(depth))
    size = bins if models is not None else 2 * bins  # a histogram's addresses take registers too
    rows, columns = TILE_ROWS, 64 if size <= 256 else 16
    step, warps = (32, 4) if size <= 128 else (16, 8)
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
        maxnreg=255 if bins > 256 or (warps == 1 and window > 64) else None,  # or the assembler spills
        num_stages=1,
    )


@triton.jit
def _inside(position: tl.tensor, length: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    """The pixels inside a position's window, along one axis."""
    count = tl.minimum(position + (WINDOW - 1) // 2, length - 1) - tl.maximum(position - WINDOW // 2, 0) + 1
    return tl.maximum(count, 1).to(tl.float32)


@triton.jit
def _load_rows(
    columns: tl.tensor,
    y: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    WINDOW: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> tl.tensor:
    values = tl.load(columns + y * width, y.to(tl.uint32) < height, 0.0)
    return values / _inside(y, height, WINDOW) if TRANSPOSED else values


# With no known alignment, each thread takes one column whole, so the running sums need no other thread.
@triton.jit(do_not_specialize=["width"])
def _mean_down(
    values: tl.tensor,
    means: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    WINDOW: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Means down the columns, stored as rows. Nothing is subtracted, so a NaN spoils only its own windows.

    A window is the end of the tile's first `ROWS` rows, a middle that all share, and the start of the rest.
    """
    plane, top, left = locate_tile(height, width, ROWS, COLUMNS)
    x, step = left + tl.arange(0, COLUMNS)[None, :], tl.arange(0, ROWS)[:, None]
    columns = values + plane * height * width + tl.minimum(x, width - 1)
    first = top - ((WINDOW - 1) // 2 if TRANSPOSED else WINDOW // 2)
    upwards = _load_rows(columns, first + (ROWS - 1) - step, height, width, WINDOW, TRANSPOSED)
    sums = tl.flip(tl.cumsum(upwards, 0), 0)  # a reverse scan would shuffle between threads
    middle = tl.zeros((1, COLUMNS), tl.float32)
    for row in tl.range(ROWS, WINDOW, loop_unroll_factor=8):
        middle += _load_rows(columns, first + row, height, width, WINDOW, TRANSPOSED)
    rest = _load_rows(columns, first + (WINDOW - 1) + step, height, width, WINDOW, TRANSPOSED)
    sums += tl.cumsum(tl.where(step > 0, rest, middle), 0)
    y = top + step
    if not TRANSPOSED:
        sums /= _inside(y, height, WINDOW)
    tl.store(means + plane * height * width + (x * height + y), sums, (x < width) & (y < height))


@triton.jit
def _code_rows(
    codes: tl.tensor,
    embedding: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    d: tl.tensor,
    CODES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """Each code of a row as a vector: one-hot, or its row of the embedding. Outside the image, zeros."""
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    code = tl.load(codes + y.to(tl.int64) * width + x, inside, -1).to(tl.int32)[:, None]
    if embedding is None:
        rows = (code == d[None, :]).to(tl.float16)
    else:
        rows = tl.load(
            embedding + code * DEPTH + d[None, :], (code >= 0) & (code < CODES) & (d < DEPTH)[None, :], 0.0
        )
    return rows


@triton.jit
def _spread(
    vectors: tl.tensor, source: tl.tensor, x: tl.tensor, sums: tl.tensor, WINDOW: tl.constexpr
) -> tl.tensor:
    """Add the vectors of the columns `source` to the sums of those windows at `x` that hold them."""
    offset = source[None, :] - x[:, None] + WINDOW // 2
    band = ((offset >= 0) & (offset < WINDOW)).to(vectors.dtype)
    return tl.dot(band, vectors, sums, input_precision="tf32x3")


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
    image, top, left = locate_tile(height, width, ROWS, COLUMNS)
    x, d = left + tl.arange(0, COLUMNS), tl.arange(0, BINS)
    codes += image * height * width
    # The window above the tile is summed down its columns first, so that it takes one product, not one a row.
    sums = tl.zeros((COLUMNS, BINS), tl.float32)
    for first in range(0, COLUMNS + WINDOW - 1, STEP):
        source = left - WINDOW // 2 + first + tl.arange(0, STEP)
        counts = tl.zeros((STEP, BINS), tl.float16 if embedding is None else tl.float32)
        for step in range(WINDOW):
            counts += _code_rows(
                codes, embedding, top - 1 - WINDOW // 2 + step, source, height, width, d, CODES, DEPTH
            )
        sums = _spread(counts, source, x, sums, WINDOW)
    for step in range(ROWS):
        y = top + step
        if y < height:
            for first in range(0, COLUMNS + WINDOW - 1, STEP):
                source = left - WINDOW // 2 + first + tl.arange(0, STEP)
                entering = y + (WINDOW - 1) // 2
                change = _code_rows(codes, embedding, entering, source, height, width, d, CODES, DEPTH)
                change -= _code_rows(
                    codes, embedding, entering - WINDOW, source, height, width, d, CODES, DEPTH
                )
                sums = _spread(change, source, x, sums, WINDOW)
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
