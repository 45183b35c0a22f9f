"""Half-disc χ² in Triton.

A program compares the discs of a few pixels with each bin, in registers. The tensor cores multiply these
zeros and ones by the masks, which gives every count exactly.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchtex._graphs import constant
from torchtex._kernels.filter import reflect
from torchtex._kernels.half_disc import disc_masks

STEP = 32  # pixels of the disc in one product


def half_disc_chi2(codes: Tensor, bins: int, radius: int, orientations: int, result: Tensor) -> None:
    height, width = codes.shape[1:]
    padded = reflect(codes.int(), radius, radius, radius, radius).contiguous()
    places, masks = constant(_places, codes, radius), constant(_masks, codes, radius, orientations)
    area = sum(2 * math.isqrt(radius**2 - y**2) + 1 for y in range(-radius, radius + 1))
    group = min(max(16, triton.next_power_of_2(bins)), 64)
    pixels = max(4096 // (group * masks.shape[1]), 1)
    _compare[(triton.cdiv(codes.numel(), pixels),)](
        padded,
        places,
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


def _places(radius: int, device: torch.device) -> Tensor:
    """The row and column of each pixel of the disc, padded with zeros."""
    places = disc_masks(radius, 1)[0].nonzero()
    return (
        torch.nn.functional.pad(places, (0, 0, 0, -len(places) % STEP)).to(device, torch.int32).contiguous()
    )


def _masks(radius: int, orientations: int, device: torch.device) -> Tensor:
    """A row of masks for each of those pixels, padded with zeros."""
    masks = disc_masks(radius, orientations)
    rows, columns = masks[:, masks[0] > 0].T, max(16, triton.next_power_of_2(len(masks)))
    padded = torch.nn.functional.pad(rows, (0, columns - len(masks), 0, -len(rows) % STEP))
    return padded.to(device, torch.float16).contiguous()


@triton.jit
def _compare(
    codes: tl.tensor,
    places: tl.tensor,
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
            offsets = tl.load(places + 2 * taps) * (width + 2 * RADIUS) + tl.load(places + 2 * taps + 1)
            seen = tl.load(corner[:, None] + offsets[None, :])
            hits = (seen[:, None, :] == bins[None, :, None]).to(tl.float16)
            weights = tl.load(masks + taps[:, None] * MASKS + m[None, :])
            sums = tl.dot(tl.reshape(hits, (PIXELS * GROUP, STEP)), weights, sums)
        totals = tl.sum(tl.where(m[None, :] == 0, sums, 0.0), 1)
        terms = sums * sums * (1 / tl.maximum(totals, 1.0))[:, None]
        chi2 += tl.sum(tl.reshape(terms, (PIXELS, GROUP, MASKS)), 1)
    at = ((image[:, None] * ORIENTATIONS + m[None, :] - 1) * height + y[:, None]) * width + x[:, None]
    tl.store(result + at, chi2 / AREA, (index < count)[:, None] & ((m > 0) & (m <= ORIENTATIONS))[None, :])
