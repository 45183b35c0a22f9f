"""A Triton kernel for dense co-occurrence features.

Each thread slides the counts of one column and direction down the image. Counts lie by pair of levels and
then by column, and neighbouring threads take the same pair in the same step, so that they share cache lines.
"""

from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.glcm import (
    COUNTED_LEVELS,
    OF_HISTOGRAMS,
    OF_POWERS,
    ONE,
    USUAL,
    count_tables,
    kernels_take,
)
from torchtex._kernels.glcm.formulas import statistics_in

_THREADS = 128
_LEAST_MEMORY = 1 << 25  # bytes of counts; a larger result may have as many as it has itself
_statistics = triton.jit(statistics_in(tl))


def glcm_statistics(
    grey: Tensor,
    window: int,
    levels: int,
    offsets: list[int],
    chosen: list[int],
    dtype: torch.dtype,
    result: Tensor,
) -> Any:
    count, height, width = grey.shape
    directions = triton.next_power_of_2(len(offsets) // 2)
    histograms = not OF_HISTOGRAMS.isdisjoint(chosen)  # of levels, sums and gaps, after the pairs' counts
    bins = levels * (levels + 1) // 2 + 4 * levels * histograms
    kind = torch.int16 if (1 + histograms) * window * (window + 1) < 1 << 15 else torch.int32
    if (
        not kernels_take(levels, chosen, COUNTED_LEVELS // 4)
        or directions > _THREADS
        or height * width >= 1 << 31
    ):
        return NotImplemented
    strips = count * triton.cdiv(width, _THREADS // directions)
    programs = max(max(result.nbytes, _LEAST_MEMORY) // (bins * _THREADS * kind.itemsize), 1)
    rows = max(triton.cdiv(height, max(programs // strips, 1)), 4)
    items = strips * triton.cdiv(height, rows)
    counts = grey.new_empty((min(programs, items), bins, _THREADS), dtype=kind)
    _slide[(len(counts),)](
        grey,
        _steps(tuple(offsets), window, directions, grey.device),
        *count_tables(window, levels, grey.device),
        counts,
        result,
        height,
        width,
        rows,
        items,
        WINDOW=window,
        LEVELS=levels,
        BINS=bins,
        CHOSEN=tuple(chosen),
        RESULTS=len(chosen),
        POWERS=not OF_POWERS.isdisjoint(chosen),
        HISTOGRAMS=histograms,
        FLOAT=tl.float32 if dtype == torch.float32 and max(chosen) < USUAL else tl.float64,
        DIRECTIONS=directions,
        THREADS=_THREADS,
        UNIT=1 / ONE,
        num_warps=_THREADS // 32,  # a thread for each lane, so that none reads another's counts
        num_stages=1,
    )


@lru_cache
def _steps(offsets: tuple[int, ...], window: int, directions: int, device: torch.device) -> Tensor:
    """The offsets, filled up with directions too long to hold a pair."""
    filled = (offsets + (window, 0) * directions)[: 2 * directions]
    return torch.tensor(filled, dtype=torch.int32, device=device)


@triton.jit(do_not_specialize=["height", "width", "rows", "items"])
def _slide(
    grey: tl.tensor,
    steps: tl.tensor,
    n_log_n: tl.tensor,
    growth: tl.tensor,
    closeness: tl.tensor,
    counts: tl.tensor,
    result: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    rows: tl.tensor,
    items: tl.tensor,
    WINDOW: tl.constexpr,
    LEVELS: tl.constexpr,
    BINS: tl.constexpr,
    CHOSEN: tl.constexpr,
    RESULTS: tl.constexpr,
    POWERS: tl.constexpr,
    HISTOGRAMS: tl.constexpr,
    FLOAT: tl.constexpr,
    DIRECTIONS: tl.constexpr,
    THREADS: tl.constexpr,
    UNIT: tl.constexpr,
) -> None:
    COLUMNS: tl.constexpr = THREADS // DIRECTIONS
    thread = tl.arange(0, THREADS)
    down, across = tl.load(steps + thread // COLUMNS * 2), tl.load(steps + thread // COLUMNS * 2 + 1)
    tall, wide = WINDOW - tl.abs(down), WINDOW - tl.abs(across)
    # A pair is placed by the top left corner of the box around it.
    first = tl.maximum(-down, 0) * width + tl.maximum(-across, 0)
    second = tl.maximum(down, 0) * width + tl.maximum(across, 0)
    counts += tl.program_id(0).to(tl.int64) * (BINS * THREADS) + thread
    strips, bands = tl.cdiv(width, COLUMNS), tl.cdiv(height, rows)

    item = tl.program_id(0)
    while item < items:
        image = (item // (strips * bands)).to(tl.int64)
        top, left = item // strips % bands * rows, item % strips * COLUMNS
        highest = tl.maximum(top - WINDOW // 2, 0)
        pixels = grey + image * height * width
        for pair in range(BINS):
            tl.store(counts + pair * THREADS, 0)
        zero = tl.zeros((THREADS,), tl.int64)
        total, unequal = zero.to(tl.int32), zero.to(tl.int32)
        squares, logs, close, gaps, gaps2, sums, sums2 = zero, zero, zero, zero, zero, zero, zero
        sums3, sums4, level_logs, sum_logs, gap_logs = zero, zero, zero, zero, zero
        start = left + thread % COLUMNS - WINDOW // 2

        y = top - WINDOW + 1
        while y < tl.minimum(top + rows, height):
            # Begin at the window's one column that is a multiple of `wide`, as the neighbours do.
            x = start + (wide - start % wide) % wide
            for step in range(WINDOW):
                in_row = (step < wide) & (tall > 0) & (x >= 0) & (x < width - tl.abs(across))
                for sign in tl.static_range(-1, 2, 2):
                    line = y - WINDOW // 2 - 1 + (tall if sign > 0 else 0)
                    live = in_row & (line >= highest) & (line < height - tl.abs(down))
                    a = tl.load(pixels + (line * width + x + first), live, -1)
                    b = tl.load(pixels + (line * width + x + second), live, -1)
                    low, high = tl.minimum(a, b), tl.maximum(a, b)
                    live, gap, both = low >= 0, high - low, high + low
                    cell = counts + (high * (high + 1) // 2 + low) * THREADS
                    fewer, growth_here = _recount(cell, live, sign, growth)
                    change = tl.where(live, sign, 0)
                    logs += growth_here
                    close += sign * tl.load(closeness + gap, live, 0)
                    squares += change * (2 * fewer + 1) * tl.where(gap == 0, 2, 1)
                    total += change
                    unequal += tl.where(gap == 0, 0, change)
                    gaps += change * gap
                    gaps2 += change * gap * gap
                    sums += change * both
                    sums2 += change * both * both
                    if POWERS:
                        cube = (change * both * both * both).to(tl.int64)
                        sums3 += cube
                        sums4 += cube * both
                    if HISTOGRAMS:
                        bins = counts + (BINS - 4 * LEVELS) * THREADS
                        level_logs += _recount(bins + low * THREADS, live, sign, growth)[1]
                        level_logs += _recount(bins + high * THREADS, live, sign, growth)[1]
                        sum_logs += _recount(bins + (LEVELS + both) * THREADS, live, sign, growth)[1]
                        gap_logs += _recount(bins + (3 * LEVELS + gap) * THREADS, live, sign, growth)[1]
                x = tl.where(x + 1 < start + wide, x + 1, start)

            if y >= top:
                kind = result.dtype.element_ty
                pairs, whole = tl.maximum(total, 1).to(FLOAT), tl.load(n_log_n + total)
                # About 0, levels that hardly vary would cancel in float32.
                origin = (sums.to(FLOAT) / pairs + 0.5).to(tl.int32) * (0 if POWERS else 1)
                shifted = sums - origin.to(tl.int64) * total
                values = _statistics(
                    pairs,
                    gaps.to(FLOAT),
                    gaps2.to(FLOAT),
                    close.to(FLOAT) * UNIT,
                    origin.to(FLOAT),
                    shifted.to(FLOAT),
                    (sums2 - origin * (sums + shifted)).to(FLOAT),
                    sums3.to(FLOAT),
                    sums4.to(FLOAT),
                    squares.to(FLOAT) / pairs / 2,
                    # A pair of unequal levels fills two cells, which adds ln 2.
                    (whole - logs).to(FLOAT) * UNIT + unequal.to(FLOAT) * 0.6931471805599453,
                    (tl.load(n_log_n + 2 * total) - level_logs).to(FLOAT) * (UNIT / 2),
                    (whole - sum_logs).to(FLOAT) * UNIT,
                    (whole - gap_logs).to(FLOAT) * UNIT,
                )
                found = _over_directions((total > 0).to(kind), DIRECTIONS)
                column = left + tl.arange(0, COLUMNS)
                for place in tl.static_range(RESULTS):
                    value = tl.where(total > 0, values[CHOSEN[place]].to(kind), 0)
                    at = ((image * RESULTS + place) * height + y) * width + column
                    tl.store(result + at, _over_directions(value, DIRECTIONS) / found, column < width)
            y += 1
        item += tl.num_programs(0)


@triton.jit
def _recount(counter: tl.tensor, live: tl.tensor, SIGN: tl.constexpr, growth: tl.tensor) -> tl.tuple:
    """Add `SIGN` to a counter. Returns the lesser of its two counts, and the change in Σn ln n."""
    before = tl.load(counter, live, 0).to(tl.int32)
    tl.store(counter, before + SIGN, live)
    fewer = before if SIGN > 0 else before - 1
    return fewer, SIGN * tl.load(growth + fewer, live, 0)


@triton.jit
def _over_directions(values: tl.tensor, DIRECTIONS: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.reshape(values, (DIRECTIONS, values.shape[0] // DIRECTIONS)), 0)
