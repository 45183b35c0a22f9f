"""Gaussian log-densities in Triton: whitened vectors are squared and summed in the registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.cuda import locate_block

MOST_FEATURES = 128  # more would not fit in shared memory


def gaussian_score(
    features: Tensor, means: Tensor, whitening: Tensor, offsets: Tensor, scores: Tensor
) -> Any:
    groups, members, depth = means.shape
    if features.dtype != torch.float32 or depth > MOST_FEATURES:
        return NotImplemented
    pixels, block = scores.shape[2] * scores.shape[3], 64
    _score[(len(scores) * triton.cdiv(pixels, block),)](
        features,
        means,
        whitening,
        offsets,
        scores,
        pixels,
        GROUPS=groups,
        MEMBERS=members,
        DEPTH=depth,
        PIXELS=block,
        FEATURES=max(16, triton.next_power_of_2(depth)),
        OUTPUTS=max(16, triton.next_power_of_2(depth)) if depth <= 64 else 32,
        num_stages=1,
    )


@triton.jit
def _score(
    features: tl.tensor,
    means: tl.tensor,
    whitening: tl.tensor,
    offsets: tl.tensor,
    scores: tl.tensor,
    pixels: tl.tensor,
    GROUPS: tl.constexpr,
    MEMBERS: tl.constexpr,
    DEPTH: tl.constexpr,
    PIXELS: tl.constexpr,
    FEATURES: tl.constexpr,
    OUTPUTS: tl.constexpr,
) -> None:
    image, pixel = locate_block(pixels, PIXELS)
    d = tl.arange(0, FEATURES)
    inside = (pixel < pixels)[:, None] & (d < DEPTH)[None, :]
    x = tl.load(features + (image * DEPTH + d[None, :]) * pixels + pixel[:, None], inside, 0.0)
    for group in range(GROUPS):
        best = tl.full((PIXELS,), -float("inf"), tl.float32)
        for member in range(MEMBERS):
            k = group * MEMBERS + member
            mean = tl.load(means + k * DEPTH + d, d < DEPTH, 0.0)
            squares = tl.zeros((PIXELS,), tl.float32)
            for first in range(0, DEPTH, OUTPUTS):
                row = first + tl.arange(0, OUTPUTS)[None, :]
                rows = tl.load(
                    whitening + (k * DEPTH + row) * DEPTH + d[:, None],
                    (d < DEPTH)[:, None] & (row < DEPTH),
                    0.0,
                )
                white = tl.dot(x - mean[None, :], rows, input_precision="tf32x3")
                squares += tl.sum(white * white, 1)
            score = tl.load(offsets + k) - squares / 2
            best = tl.maximum(best, score, propagate_nan=tl.PropagateNan.ALL)
        tl.store(scores + (image * GROUPS + group) * pixels + pixel, best, pixel < pixels)
