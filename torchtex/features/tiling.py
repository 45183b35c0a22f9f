"""Computing dense results a piece at a time, in bounded memory."""

import math
from collections.abc import Callable

from torch import Tensor

from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._tiles import ceil_div, even_side, round_up, tiles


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
    # Under twice the halo, most of the work would be on halos.
    longest = (
        max(height, width) if height * width <= pixels else max(math.isqrt(pixels) - 2 * halo, 2 * halo, 1)
    )
    together = max(pixels // (height * width), 1)
    sides = together, even_side(height, longest, grid), even_side(width, longest, grid)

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
