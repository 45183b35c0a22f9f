"""Computing dense results a piece at a time, in bounded memory."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._modes import is_differentiated, is_traced
from torchtex._tiles import ceil_div, even_side, round_up, tiles

_CPU_VALUES, _GPU_VALUES = 1 << 18, 1 << 24  # of input, in a piece
_LEAST_RADII = 14  # across a piece, so that its halo adds at most a third


def in_tiles(
    compute: Callable[[Tensor], Tensor], batch: Tensor, pixels: int, halo: int, grid: int = 1, stride: int = 1
) -> Tensor:
    """`compute(batch)`, on about `pixels` at a time: a few small images together, or a tile of a large one.

    `compute` maps `(B, C, H, W)` to `(B, ..., H / stride, W / stride)`, rounded up, and looks `halo` pixels
    around. Tiles start on multiples of `grid`, itself a multiple of `stride`.
    """
    count, _, height, width = batch.shape
    if count * height * width <= pixels:
        return compute(batch)
    halo = round_up(halo, grid)
    sides = tile_sides((count, height, width), pixels, halo, grid)

    def cells(spans: tuple[slice, ...]) -> list[slice]:
        return [slice(span.start // stride, ceil_div(span.stop, stride)) for span in spans[1:]]

    result = None
    for core, padded, inner in tiles((count, height, width), sides, (0, halo, halo)):
        piece = compute(batch[padded[0], :, *padded[1:]])
        if result is None:
            shape = count, *piece.shape[1:-2], ceil_div(height, stride), ceil_div(width, stride)
            result = on_huge_pages(piece.new_empty(shape))
        (rows, columns), (down, across) = cells(core), cells(inner)
        result[core[0], ..., rows, columns] = piece[..., down, across]
    assert result is not None
    return result


def tile_grid(module: nn.Module) -> int:
    """What tiles must start on multiples of: a descriptor that works in windows has a `grid`."""
    return math.lcm(*(getattr(part, "grid", 1) for part in module.modules()))


def tile_sides(shape: Sequence[int], pixels: int, halo: int, grid: int = 1) -> tuple[int, int, int]:
    """The images, rows and columns in a tile of `(B, H, W)` that has about `pixels` with its halo."""
    _, height, width = shape
    if height * width <= pixels:
        return pixels // (height * width), round_up(height, grid), round_up(width, grid)
    # With no halo, whole rows are best, as they lie together. With one, squares waste the least.
    tall = max(math.isqrt(pixels), pixels // width) if halo else pixels // width
    least = max(2 * halo, 1)  # or most of the work would be on halos
    rows = even_side(height, max(tall - 2 * halo, least), grid)
    wide = pixels // min(rows + 2 * halo, height)
    return 1, rows, even_side(width, width if width <= wide else max(wide - 2 * halo, least), grid)


def in_strips(describe: Callable[[Tensor], Tensor], batch: Tensor, radius: int, cost: int = 1) -> Tensor:
    """`describe(batch)`, in pieces whose temporaries fit a CPU's cache, or a GPU's memory.

    `radius` is how far `describe` reaches. The pieces are `cost` times smaller than usual.
    """
    values = _CPU_VALUES if batch.is_cpu else _GPU_VALUES
    if is_traced(batch) or is_differentiated(batch) or (batch.is_cpu and batch.numel() <= 2 * values):
        return describe(batch)
    pixels = max(values // (batch.shape[1] * cost), (_LEAST_RADII * radius) ** 2, 1)
    return in_tiles(describe, batch, pixels, radius)
