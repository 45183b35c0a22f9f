"""Large filters on a GPU: one kernel cuts tiles, a library filters them, and one kernel collects the results.

Two real responses share each complex transform, so cuFFT needs no copy of its input and no pass to unpack it.
Under autocast, small tiles are channels instead, and the bank is one convolution for the tensor cores.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from scipy.fft import next_fast_len
from torch import Tensor

from torchtex._kernels.cuda import locate, locate_block, mirror
from torchtex._kernels.filter.cuda import filter_separable
from torchtex._precision import without_autocast
from torchtex._tiles import ceil_div

_LONGEST = 1024  # side of a transform, which cuFFT then does in one pass
_LEAST_SAMPLES = 1 << 26  # responses at a time, below which launches cost as much as the work
_BLOCK = 8  # side of the tiles that become channels


def filter_fft(images: Tensor, kernels: Tensor, group: int, order: float, result: Tensor) -> Any:
    if not _suits(images, group, order):
        return NotImplemented
    (_, height, width), (_, tall, wide) = images.shape, kernels.shape
    tile = _tile_side(height, tall), _tile_side(width, wide)
    step = tile[0] - tall + 1, tile[1] - wide + 1
    counts = ceil_div(height, step[0]), ceil_div(width, step[1])
    spectra = torch.fft.fft2(_cut(images, kernels, counts, tile, step))[:, :, :, None]
    kernels = _paired(kernels)
    unit = math.lcm(2, group)
    together = unit * max(max(result.numel() // 2, _LEAST_SAMPLES) // (spectra.numel() * unit), 1)
    missing = None
    for first in range(0, len(kernels), together):
        some = kernels[first : first + together]
        gains = torch.fft.ifft2(torch.complex(some[::2], some[1::2]), tile)
        responses = torch.view_as_real(torch.fft.ifft2(spectra * gains, norm="forward").contiguous())
        missing = _missing(images, kernels) if missing is None else missing  # while the GPU has work
        part = result[:, first // group : (first + together) // group]
        _collect(responses, None, missing, step, group, order, part)


def filter_half(images: Tensor, kernels: Tensor, group: int, order: float, result: Tensor) -> Any:
    if not _suits(images, group, order) or images.dtype != torch.float32:
        return NotImplemented
    (_, height, width), (_, tall, wide), block = images.shape, kernels.shape, (_BLOCK, _BLOCK)
    reach = ceil_div(tall - 1, _BLOCK), ceil_div(wide - 1, _BLOCK)
    counts = ceil_div(height, _BLOCK) + reach[0], ceil_div(width, _BLOCK) + reach[1]
    tiles, kernels = _cut(images, kernels, counts, block, block).flatten(3), _paired(kernels)
    # Half precision has few digits and a short range, so they are spent on each image's contrast.
    spread, level = torch.std_mean(tiles, (1, 2, 3), correction=0, keepdim=True)
    spread = spread.clamp_(min=1e-30)
    gain = kernels.abs().sum((1, 2), keepdim=True).clamp_(min=1e-30)
    channels = ((tiles - level) / spread).half().movedim(3, 1)
    with without_autocast(images):  # bfloat16 has too few digits
        responses = F.conv2d(channels, _block_weights((kernels / gain).half(), reach)).movedim(1, 3)
    scales = torch.stack([spread.view(-1, 1) * gain.view(-1), level.view(-1, 1) * kernels.sum((1, 2))], 2)
    responses = responses.contiguous().unflatten(3, (-1, *block, 2))
    _collect(responses, scales, _missing(images, kernels), block, group, order, result)


def _suits(images: Tensor, group: int, order: float) -> bool:
    return images.shape[1] * images.shape[2] < 1 << 29 and (group == 1 or order in (1, 2, math.inf))


def _tile_side(length: int, taps: int) -> int:
    tiles = ceil_div(length, max(_LONGEST - taps + 1, taps))
    return next_fast_len(ceil_div(length, tiles) + taps - 1, real=True)


def _paired(kernels: Tensor) -> Tensor:
    return F.pad(kernels, (0, 0, 0, 0, 0, 1)) if len(kernels) % 2 else kernels


def _block_weights(kernels: Tensor, reach: tuple[int, int]) -> Tensor:
    """Each kernel at every place in a block, as the weights of a convolution over blocks."""
    tall, wide = (_BLOCK * (blocks + 1) for blocks in reach)
    padded = F.pad(kernels, (_BLOCK - 1, wide - kernels.shape[2], _BLOCK - 1, tall - kernels.shape[1]))
    moved = padded.unfold(1, tall, 1).unfold(2, wide, 1).flip(1, 2)
    # (pair, member, y, x, block down, row, block across, column)
    moved = moved.reshape(-1, 2, _BLOCK, _BLOCK, reach[0] + 1, _BLOCK, reach[1] + 1, _BLOCK)
    return moved.permute(0, 2, 3, 1, 4, 6, 5, 7).flatten(6).flatten(0, 3).movedim(3, 1)


def _missing(images: Tensor, kernels: Tensor) -> Tensor:
    """`reach_of_missing`, without the time that an operator's dispatch takes."""
    zeros, missing = images.new_zeros(1, max(kernels.shape[1:])), torch.empty_like(images)[:, None]
    filter_separable(images, zeros[:, : kernels.shape[1]], zeros[:, : kernels.shape[2]], missing)
    return missing


def _cut(
    images: Tensor, kernels: Tensor, counts: tuple[int, int], tile: tuple[int, int], step: tuple[int, int]
) -> Tensor:
    """`(N, *counts, *tile)` tiles of the reflected images, `step` apart. Missing pixels are zero."""
    tiles, block = images.new_empty(len(images), *counts, *tile), 512
    margins = kernels.shape[1] // 2, kernels.shape[2] // 2
    _cut_tiles[(len(images) * triton.cdiv(math.prod(counts + tile), block),)](
        images, tiles, *images.shape[1:], *counts, *tile, *step, *margins, PIXELS=block
    )
    return tiles


def _collect(
    responses: Tensor,
    scales: Tensor | None,
    missing: Tensor,
    step: tuple[int, int],
    group: int,
    order: float,
    result: Tensor,
) -> None:
    """From `(N, tiles down, tiles across, pairs, rows, columns, 2)`, times and plus `scales` `(N, K, 2)`."""
    (count, groups, height, width), rows, columns = result.shape, 4, 128
    _collect_tiles[(count * triton.cdiv(height, rows) * triton.cdiv(width, columns),)](
        responses,
        scales,
        missing,
        result,
        result.stride(0),
        height,
        width,
        *responses.shape[1:6],
        *step,
        groups,
        GROUP=group,
        ORDER=0 if order == math.inf else int(order),
        ROWS=rows,
        COLUMNS=columns,
    )


# Triton would compile again for each size that is 1 or a multiple of 16.
_SIZES = ["height", "width", "down", "across", "tall", "wide", "step_down", "step_across"]


@triton.jit(do_not_specialize=[*_SIZES, "above", "before"])
def _cut_tiles(
    images: tl.tensor,
    tiles: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    tall: tl.tensor,
    wide: tl.tensor,
    step_down: tl.tensor,
    step_across: tl.tensor,
    above: tl.tensor,
    before: tl.tensor,
    PIXELS: tl.constexpr,
) -> None:
    size = down * across * tall * wide
    image, index = locate_block(size, PIXELS)
    tile = index // (tall * wide)
    y = mirror(tile // across * step_down + index // wide % tall - above, height, True)
    x = mirror(tile % across * step_across + index % wide - before, width, True)
    values = tl.load(images + image * height * width + (y * width + x))
    tl.store(tiles + image * size + index, tl.where(tl.abs(values) < float("inf"), values, 0.0), index < size)


@triton.jit(do_not_specialize=[*_SIZES, "result_stride", "pairs", "groups"])
def _collect_tiles(
    responses: tl.tensor,
    scales: tl.tensor,
    missing: tl.tensor,
    result: tl.tensor,
    result_stride: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    pairs: tl.tensor,
    tall: tl.tensor,
    wide: tl.tensor,
    step_down: tl.tensor,
    step_across: tl.tensor,
    groups: tl.tensor,
    GROUP: tl.constexpr,
    ORDER: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`ORDER` 0 stands for the largest magnitude."""
    image, y, x, inside = locate(height, width, ROWS, COLUMNS)
    tile = (image * down + y // step_down) * across + x // step_across
    responses += 2 * ((tile * pairs * tall + y % step_down) * wide + x % step_across)
    blank = tl.load(missing + image * height * width + (y * width + x))
    result += image * result_stride + (y * width + x)
    k = tl.zeros((), tl.int64)
    while k < groups * GROUP:
        total = tl.zeros_like(blank)
        for member in tl.static_range(GROUP):
            value = tl.load(responses + ((k + member) // 2 * 2 * tall * wide + (k + member) % 2)).to(
                blank.dtype
            )
            if scales is not None:
                scale = scales + 2 * (2 * image * pairs + k + member)
                value = value * tl.load(scale) + tl.load(scale + 1)
            if GROUP == 1:
                total = value
            elif ORDER == 0:
                total = tl.maximum(total, tl.abs(value), propagate_nan=tl.PropagateNan.ALL)
            else:
                total += value * value if ORDER == 2 else tl.abs(value)
        tl.store(result, blank + (tl.sqrt(total) if GROUP > 1 and ORDER == 2 else total), inside)
        result += height * width
        k += GROUP
