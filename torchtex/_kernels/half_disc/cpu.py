"""Half-disc χ² in Numba.

A bin's left − right counts at eight orientations are one vector. Discs move down, and only the pixels that
cross the rim or a dividing line are counted again. Eight columns move together, so updates overlap.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.cpu.simd import load, splat, store
from torchtex._kernels.filter import reflect
from torchtex._kernels.half_disc import disc_masks

LANES = COLUMNS = 8


def half_disc_chi2(codes: Tensor, bins: int, radius: int, orientations: int, result: Tensor) -> None:
    images, height, width = codes.shape
    padded = reflect(codes.int().clamp_(0, bins - 1), radius, radius + COLUMNS, radius, radius)
    planes, strips = padded.contiguous().numpy().view(np.uint32), -(-width // COLUMNS)
    for first in range(0, orientations, LANES):
        tables = _tables(radius, orientations, first, planes.shape[2])
        arguments = planes, bins + bins % 2, *tables, result.numpy(), first
        run_parallel(_slide, images * strips, *arguments, item_cost=height * COLUMNS * (bins + 16 * radius))


@lru_cache(maxsize=64)
def _tables(radius: int, orientations: int, first: int, stride: int) -> tuple[Any, Any]:
    """What to count for a disc in the top row, and for a step down."""
    masks = disc_masks(radius, orientations).numpy()
    halves = masks[1 + first :][:LANES]
    masks = np.pad(np.concatenate([masks[:1], halves]), ((0, LANES - len(halves)), (0, 0), (0, 0)))

    def sparse(weights: np.ndarray) -> tuple[np.ndarray, ...]:
        (y, x), (rim_y, rim_x) = np.nonzero(weights[1:].any(0)), np.nonzero(weights[0])
        changes = np.ascontiguousarray(weights[1:, y, x].T).ravel()
        return y * stride + x, changes, rim_y * stride + rim_x, weights[0, rim_y, rim_x].astype(np.int32)

    return sparse(masks), sparse(-np.diff(masks, axis=1, prepend=np.float32(0), append=np.float32(0)))


@inline_jit
def _count(codes: Any, corner: int, table: Any, bins: int, differences: Any, totals: Any) -> None:
    offsets, changes, rim, signs = table
    for tap in range(len(offsets)):
        change, at = load(changes, tap * LANES, LANES), corner + offsets[tap]
        for column in range(COLUMNS):
            slot = (column * bins + codes[np.uintp(at + column)]) * LANES
            store(differences, slot, load(differences, slot, LANES) + change)
    for tap in range(len(rim)):
        sign, at = signs[tap], corner + rim[tap]
        for column in range(COLUMNS):
            totals[np.uintp(column * bins + codes[np.uintp(at + column)])] += sign


@inline_jit
def _term(differences: Any, totals: Any, weights: Any, slot: int) -> Any:
    difference = load(differences, slot * LANES, LANES)
    return difference * difference * splat(weights[np.uint32(totals[np.uintp(slot)])], LANES)


@jit
def _slide(
    planes: Any, bins: int, whole: Any, step: Any, result: Any, first: int, start: int, stop: int
) -> None:
    orientations, height, width = result.shape[1:]
    strips, stride, disc = -(-width // COLUMNS), planes.shape[2], whole[2]
    spare = np.empty((COLUMNS * bins + 1) * LANES, np.float32)
    differences = spare[-np.intp(spare.ctypes.data) // 4 % LANES :]  # no vector straddles a cache line
    totals, row = np.empty(COLUMNS * bins, np.int32), np.empty(COLUMNS * LANES, np.float32)
    counts = np.maximum(np.arange(len(disc) + 1), 1)
    # With more bins than the disc has pixels, it is quicker to give each pixel its share of its bin's term.
    by_pixel = bins > 2 * len(disc)
    weights = (1 / (len(disc) * counts ** (2 if by_pixel else 1))).astype(np.float32)
    for item in range(start, stop):
        image, left = item // strips, item % strips * COLUMNS
        codes = planes[image].ravel()
        differences[:], totals[:] = 0, 0
        for y in range(height):
            _count(codes, max(y - 1, 0) * stride + left, step if y else whole, bins, differences, totals)
            for column in range(COLUMNS):
                a = b = splat(np.float32(0), LANES)
                if by_pixel:
                    for offset in disc:
                        code = codes[np.uintp(y * stride + left + column + offset)]
                        a += _term(differences, totals, weights, column * bins + code)
                else:
                    for slot in range(column * bins, (column + 1) * bins, 2):
                        a += _term(differences, totals, weights, slot)
                        b += _term(differences, totals, weights, slot + 1)
                store(row, column * LANES, a + b)
            for lane in range(min(LANES, orientations - first)):
                target = result[image, first + lane, y, left:]
                for column in range(min(COLUMNS, width - left)):
                    target[column] = row[column * LANES + lane]
