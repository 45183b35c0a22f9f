"""What the Triton kernels share: where a program works, and reflection at the edge."""

import torch
import triton
import triton.language as tl


def launch_trial(device: torch.device) -> None:
    """Raises where Triton cannot build a kernel, or its launcher, which takes a C compiler."""
    with torch.cuda.device_of(value := torch.empty(1, device=device)):
        _trial[(1,)](value)


@triton.jit
def _trial(value: tl.tensor) -> None:
    tl.store(value, 0.0)


@triton.jit
def mirror(index: tl.tensor, length: tl.tensor, REPEATS: tl.constexpr) -> tl.tensor:
    """Reflect an index into range; more than once only if `REPEATS`."""
    index = tl.abs(index)
    if REPEATS:
        index %= tl.maximum(2 * length - 2, 1)
    return tl.minimum(index, 2 * length - 2 - index)


@triton.jit
def locate(height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """This program's image, its pixels' rows and columns, held to the image, and which pixels are in it."""
    image, top, left = locate_tile(height, width, ROWS, COLUMNS)
    pixel = tl.arange(0, ROWS * COLUMNS)
    y, x = top + pixel // COLUMNS, left + pixel % COLUMNS
    return image, tl.minimum(y, height - 1), tl.minimum(x, width - 1), (y < height) & (x < width)


@triton.jit
def locate_block(pixels: tl.tensor, PIXELS: tl.constexpr) -> tl.tuple:
    """This program's image, and its run of pixels there."""
    blocks = tl.cdiv(pixels, PIXELS)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    pixel = tl.program_id(0) % blocks * PIXELS + tl.arange(0, PIXELS)
    return image, pixel


@triton.jit
def locate_tile(height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's image, and its tile's top row and left column."""
    across, down, tile = tl.cdiv(width, COLUMNS), tl.cdiv(height, ROWS), tl.program_id(0)
    return (tile // (across * down)).to(tl.int64), tile // across % down * ROWS, tile % across * COLUMNS
