"""A network's tokens for an image of any size, from overlapping windows that fade into each other.

Every token of a transformer sees its whole input. With windows of one size on one grid, a token depends only
on its surroundings, so a tile that starts on that grid gives what the whole image would.
"""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from torchtex._kernels.filter import reflect
from torchtex._tiles import ceil_div

STEP, OVERLAP = 16, 4  # in tokens. Attention over more costs more than it brings
WINDOW = STEP + OVERLAP
CPU_WINDOWS, GPU_WINDOWS = 2, 512  # at a time


def in_windows(describe: Callable[[Tensor], Tensor], batch: Tensor, depth: int, stride: int) -> Tensor:
    """`(B, C, H, W)` to `(B, depth, H / stride, W / stride)`, rounded up.

    `describe` maps squares of `WINDOW * stride` pixels to `(N, depth, WINDOW, WINDOW)`.
    """
    count, _, height, width = batch.shape
    rows, columns = ceil_div(height, stride), ceil_div(width, stride)
    tall, wide, side = max(rows, WINDOW), max(columns, WINDOW), WINDOW * stride
    batch = reflect(batch, 0, wide * stride - width, 0, tall * stride - height)
    places = list(product(_spans(tall, batch.device), _spans(wide, batch.device)))
    # On a CPU each image goes alone, so that not even its rounding depends on the batch.
    images = 1 if batch.is_cpu else min(max(count, 1), GPU_WINDOWS)
    together = CPU_WINDOWS if batch.is_cpu else GPU_WINDOWS // images
    result = batch.new_zeros(count, tall, wide, depth).movedim(3, 1)
    for image, first in product(range(0, count, images), range(0, len(places), together)):
        some, chosen = batch[image : image + images], places[first : first + together]
        squares = [some.narrow(2, y * stride, side).narrow(3, x * stride, side) for (y, _), (x, _) in chosen]
        described = describe(torch.cat(squares))
        for tokens, ((y, down), (x, across)) in zip(described.split(len(some)), chosen, strict=True):
            place = result[image : image + images, :, y : y + WINDOW, x : x + WINDOW]
            place.addcmul_(tokens, down[:, None] * across)
    return result[..., :rows, :columns]


def _spans(length: int, device: torch.device) -> list[tuple[int, Tensor]]:
    """Each window's first token and `(WINDOW,)` weights. The last moves back to fit; its weights stay."""
    starts, spans = range(0, length - OVERLAP, STEP), []
    for start in starts:
        first = min(start, length - WINDOW)
        offsets = torch.arange(WINDOW, device=device) + (first - start + 0.5)
        rise, fall = (offsets / OVERLAP).clamp(0, 1), ((offsets - STEP) / OVERLAP).clamp(0, 1)
        spans.append((first, (rise if start else torch.ones_like(rise)) - fall * (start != starts[-1])))
    return spans
