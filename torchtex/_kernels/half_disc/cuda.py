"""Half-disc χ² in Triton.

A program compares the discs of a few pixels with each bin, in registers. The tensor cores multiply these
zeros and ones by the masks, which gives every count exactly.
"""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._kernels.filter import reflect
from torchtex._kernels.half_disc import disc_masks

STEP = 32  # pixels of the disc in one product


def half_disc_chi2(codes: Tensor, bins: int, radius: int, orientations: int, result: Tensor) -> None:
    height, width = codes.shape[1:]
    padded = reflect(codes.int(), radius, radius, radius, radius).contiguous()
    offsets, masks, area = _tables(radius, orientations, padded.shape[2], codes.device)
    group = min(max(16, triton.next_power_of_2(bins)), 64)
    pixels = max(4096 // (group * masks.shape[1]), 1)
    _compare[(triton.cdiv(codes.numel(), pixels),)](
        padded,
        offsets,
        masks,
        result,
        codes.numel(),
        height,
        width,
        RADIUS=radius,
        AREA=area,
        ORIENTATIONS=orientations,
        MASKS=masks.shape[1],
        BINS=triton.cdiv(bins, group) * group,
        GROUP=group,
        PIXELS=pixels,
        STEP=STEP,
    )


@lru_cache(maxsize=64)
def _tables(radius: int, orientations: int, stride: int, device: torch.device) -> tuple[Tensor, Tensor, int]:
    """The offset of each pixel of the disc and its row of masks, padded with zeros; and the disc's area."""
    masks = disc_masks(radius, orientations)
    y, x = masks[0].nonzero().T
    spare, columns = -len(y) % STEP, max(16, triton.next_power_of_2(len(masks)))
    offsets = torch.nn.functional.pad(y * stride + x, (0, spare))
    rows = torch.nn.functional.pad(masks[:, y, x].T, (0, columns - len(masks), 0, spare))
    return offsets.to(device, torch.int32), rows.to(device, torch.float16).contiguous(), len(y)


@triton.jit
def _compare(
    codes: tl.tensor,
    offsets: tl.tensor,
    masks: tl.tensor,
    result: tl.tensor,
    count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    RADIUS: tl.constexpr,
    AREA: tl.constexpr,
    ORIENTATIONS: tl.constexpr,
    MASKS: tl.constexpr,
    BINS: tl.constexpr,
    GROUP: tl.constexpr,
    PIXELS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)
    pixel = tl.minimum(index, count - 1)
    image, y, x = pixel // width // height, pixel // width % height, pixel % width
    corner = codes + (image * (height + 2 * RADIUS) + y) * (width + 2 * RADIUS) + x
    m = tl.arange(0, MASKS)
    chi2 = tl.zeros((PIXELS, MASKS), tl.float32)
    for first in range(0, BINS, GROUP):
        bins = first + tl.arange(0, GROUP)
        sums = tl.zeros((PIXELS * GROUP, MASKS), tl.float32)
        for start in range(0, AREA, STEP):
            taps = start + tl.arange(0, STEP)
            seen = tl.load(corner[:, None] + tl.load(offsets + taps)[None, :])
            hits = (seen[:, None, :] == bins[None, :, None]).to(tl.float16)
            weights = tl.load(masks + taps[:, None] * MASKS + m[None, :])
            sums = tl.dot(tl.reshape(hits, (PIXELS * GROUP, STEP)), weights, sums)
        totals = tl.sum(tl.where(m[None, :] == 0, sums, 0.0), 1)
        terms = sums * sums * (1 / tl.maximum(totals, 1.0))[:, None]
        chi2 += tl.sum(tl.reshape(terms, (PIXELS, GROUP, MASKS)), 1)
    at = ((image[:, None] * ORIENTATIONS + m[None, :] - 1) * height + y[:, None]) * width + x[:, None]
    tl.store(result + at, chi2 / AREA, (index < count)[:, None] & ((m > 0) & (m <= ORIENTATIONS))[None, :])
