"""Correlation through the Fourier transform of overlapping tiles (overlap-save)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import filter_separable, margins, reflect, separable_reference

WIDEST_HALF = 25
_TOGETHER = 1 << 21  # complex numbers


def fft_reference(images: Tensor, kernels: Tensor, group: int, order: float) -> Tensor:
    """Images `(N, H, W)` and kernels `(K, h, w)` to `(N, K / group, H, W)`, reflecting at the edge.

    If `group` is over one, the responses to that many kernels in a row give way to their `order`-norm.
    """
    responses = correlate_tiles(images.nan_to_num(0, 0, 0), kernels, group, order)
    return responses + reach_of_missing(images, kernels)


def reach_of_missing(images: Tensor, kernels: Tensor) -> Tensor:
    """`(N, 1, H, W)`: NaN where a kernel covers a pixel that is not finite, and zero elsewhere.

    Such pixels are kept out of the transform, which would spread them over their whole tile.
    """
    zeros = torch.zeros_like(kernels[:1])
    traced = torch.compiler.is_exporting() or torch._C._are_functorch_transforms_active()
    return (separable_reference if traced else filter_separable)(images.detach(), zeros[:, :, 0], zeros[:, 0])


def correlate_tiles(images: Tensor, kernels: Tensor, group: int, order: float) -> Tensor:
    _, height, width = images.shape
    _, tall, wide = kernels.shape
    tile = _least_tile(height, tall), _least_tile(width, wide)
    down, across = tile[0] - tall + 1, tile[1] - wide + 1
    padded = F.pad(reflect(images, *margins(tall, wide)), (0, -width % across, 0, -height % down))
    tiles = torch.fft.rfft2(padded.unfold(1, tile[0], down).unfold(2, tile[1], across))
    # On the CPU, a few kernels at a time keep the products small. The compiler would unroll that loop.
    whole = not images.is_cpu or torch.compiler.is_compiling()
    parts = []
    for some in (
        [kernels] if whole else kernels.split(group * max(_TOGETHER // (group * tiles.numel() + 1), 1))
    ):
        products = _times_conjugate(tiles, torch.fft.rfft2(some, tile, norm="forward"))
        responses = torch.fft.irfft2(products, tile, norm="forward")[..., :down, :across]
        responses = group_norms(responses, group, order) if group > 1 else responses
        parts.append(responses.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width])
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def group_norms(responses: Tensor, group: int, order: float) -> Tensor:
    """The norm of each `group` channels in a row. Along that axis `vector_norm` is many times slower."""
    groups = responses.unflatten(1, (-1, group))
    if order == math.inf:
        return groups.abs().amax(2)
    if order != 2:
        return torch.linalg.vector_norm(groups, order, dim=2)
    squares = (groups * groups).sum(2)
    return squares.clamp(min=torch.finfo(squares.dtype).tiny).sqrt()  # the root's slope is infinite at zero


def _least_tile(length: int, taps: int) -> int:
    """`tile_size`, or less where one tile would do: PyTorch's transforms need no power of two."""
    size, padded = tile_size(length, taps), -(-(length + taps - 1) // 32) * 32
    return padded if padded <= max(size, 256) else size


def _times_conjugate(tiles: Tensor, gains: Tensor) -> Tensor:
    """Spectra `(N, rows, columns, h, w)` and `(K, h, w)` to `(N, K, rows, columns, h, w)`."""
    if not torch.compiler.is_compiling():
        return tiles[:, None] * gains.conj_physical()[:, None, None]
    # The compiler fuses real arithmetic, and in PyTorch 2.11 it gets a complex product's strides wrong.
    a, b = torch.view_as_real(tiles)[:, None].unbind(-1)
    c, d = torch.view_as_real(gains)[:, None, None].unbind(-1)
    return torch.view_as_complex(torch.stack([a * c + b * d, b * c - a * d], -1))


def tile_size(length: int, taps: int) -> int:
    """The power of two that covers an axis with the least work. The kernel's own transform counts too."""
    size = 16
    while size < taps:
        size *= 2
    best, least = size, -1
    for tile in size, 2 * size, 4 * size, 8 * size:
        # Larger tiles take more passes, and leave the cache.
        work = (2 * -(-length // (tile - taps + 1)) + 1) * tile * (512 + tile)
        if least < 0 or work < least:
            best, least = tile, work
    return best


def empty_groups(images: Tensor, kernels: Tensor, group: int, order: float) -> Tensor:
    return images.new_empty(images.shape[0], kernels.shape[0] // group, *images.shape[1:])


filter_fft = primitive("filter_fft", fft_reference, empty_groups)
# The same, but a GPU may work in half precision, which is quicker for kernels up to `WIDEST_HALF`.
filter_half = primitive("filter_half", fft_reference, empty_groups)
