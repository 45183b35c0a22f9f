"""Gaussian log-densities in Triton: whitened vectors are squared and summed in the registers.

One product whitens a few rows for many Gaussians side by side, so the pixels are its fixed operand, and the
features that the triangle's zeros would multiply are skipped.
"""

# mypy: disable-error-code="assignment, misc"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_block

MOST_FEATURES = 128  # more would not fit in the registers
_COLUMNS = 64  # of a product: Gaussians times rows
_STEP = 16  # features in a product, the fewest that the tensor cores take


def gaussian_score(
    features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor, scores: Tensor
) -> Any:
    groups, members, depth = means.shape
    if features.dtype != torch.float32 or depth > MOST_FEATURES or members > _COLUMNS:
        return NotImplemented
    origin = means.mean((0, 1))  # products cancel badly far from zero
    shifts = (whitening * (origin - means)[:, :, None]).sum(3)
    together = min(groups, max(_COLUMNS // 2 // members, 1))
    gaussians = max(triton.next_power_of_2(together * members), 2)
    pixels, block = scores.shape[2] * scores.shape[3], 128
    _score[(len(scores) * triton.cdiv(pixels, block), triton.cdiv(groups, together))](
        features,
        origin,
        whitening,
        shifts,
        offsets,
        scores,
        pixels,
        GROUPS=groups,
        MEMBERS=members,
        DEPTH=depth,
        TOGETHER=together,
        GAUSSIANS=gaussians,
        ROWS=min(_COLUMNS // gaussians, _STEP),
        PIXELS=block,
        STEP=_STEP,
        num_warps=8,
        num_stages=1,
    )


@triton.jit
def _split(values: tl.tensor) -> tl.tuple:
    """The digits that TF32 holds, and the rest. Triton's own "tf32x3" spends longer guarding against NaN."""
    high = (values.to(tl.int32, bitcast=True) & -(1 << 13)).to(tl.float32, bitcast=True)
    return high, values - high


@triton.jit
def _score(
    features: tl.tensor,
    origin: tl.tensor,
    whitening: tl.tensor,
    shifts: tl.tensor,
    offsets: tl.tensor,
    scores: tl.tensor,
    pixels: tl.tensor,
    GROUPS: tl.constexpr,
    MEMBERS: tl.constexpr,
    DEPTH: tl.constexpr,
    TOGETHER: tl.constexpr,
    GAUSSIANS: tl.constexpr,
    ROWS: tl.constexpr,
    PIXELS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    image, pixel = locate_block(pixels, PIXELS)
    first_group, column = tl.program_id(1) * TOGETHER, tl.arange(0, ROWS * GAUSSIANS)
    k = tl.minimum(first_group * MEMBERS + column % GAUSSIANS, GROUPS * MEMBERS - 1)
    squares = tl.zeros((PIXELS, ROWS * GAUSSIANS), tl.float32)
    vectors = ()
    for band in tl.static_range((DEPTH + STEP - 1) // STEP):
        d = band * STEP + tl.arange(0, STEP)
        inside = (pixel < pixels)[:, None] & (d < DEPTH)[None, :]
        x = tl.load(features + (image * DEPTH + d[None, :]) * pixels + pixel[:, None], inside, 0.0)
        vectors += (_split(x - tl.load(origin + d, d < DEPTH, 0.0)[None, :]),)
        for first_row in range(band * STEP, min(band * STEP + STEP, DEPTH), ROWS):
            row = first_row + column // GAUSSIANS
            shift = tl.load(shifts + k * DEPTH + row, row < DEPTH, 0.0)
            white = tl.broadcast_to(shift[None, :], squares.shape)
            for part in tl.static_range(band + 1):
                feature = part * STEP + tl.arange(0, STEP)[:, None]
                wanted = (feature < DEPTH) & (row < DEPTH)[None, :]
                weights = tl.load(whitening + (k * DEPTH + row)[None, :] * DEPTH + feature, wanted, 0.0)
                high, low = _split(weights)
                white = tl.dot(vectors[part][1], high, white, input_precision="tf32")
                white = tl.dot(vectors[part][0], low, white, input_precision="tf32")
                white = tl.dot(vectors[part][0], high, white, input_precision="tf32")
            squares += white * white
    local = tl.arange(0, GAUSSIANS)
    peaks = tl.load(offsets + tl.minimum(first_group * MEMBERS + local, GROUPS * MEMBERS - 1))
    each = peaks[None, :] - tl.sum(tl.reshape(squares, (PIXELS, ROWS, GAUSSIANS)), 1) / 2
    scores += (image * GROUPS + first_group) * pixels + pixel
    if MEMBERS == 1:
        kept = (pixel < pixels)[:, None] & (first_group + local < GROUPS)[None, :]
        tl.store(scores[:, None] + local.to(tl.int64)[None, :] * pixels, each, kept)
    else:
        missing = tl.max((each != each).to(tl.int32), 1) > 0  # which `max` would pass over
        for group in range(TOGETHER):
            best = tl.max(tl.where((local // MEMBERS == group)[None, :], each, -float("inf")), 1)
            kept = (pixel < pixels) & (first_group + group < GROUPS)
            tl.store(scores, tl.where(missing, float("nan"), best), kept)
            scores += pixels
