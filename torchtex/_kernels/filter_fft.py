"""Correlation through the Fourier transform of overlapping tiles (overlap-save)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import empty_responses, margins, reflect, separable_reference


def fft_reference(images: Tensor, kernels: Tensor) -> Tensor:
    """Images `(N, H, W)` and kernels `(K, h, w)` to `(N, K, H, W)`, reflecting at the edge."""
    # A transform would spread one NaN over its whole tile. Zero taps mark just the pixels that it reaches.
    zeros = torch.zeros_like(kernels[:1])
    spoilt = separable_reference(images.detach(), zeros[:, :, 0], zeros[:, 0], False)
    return correlate_tiles(images.nan_to_num(0, 0, 0), kernels) + spoilt


def correlate_tiles(images: Tensor, kernels: Tensor) -> Tensor:
    _, height, width = images.shape
    count, tall, wide = kernels.shape
    tile = tile_size(height, tall), tile_size(width, wide)
    down, across = tile[0] - tall + 1, tile[1] - wide + 1
    padded = F.pad(reflect(images, *margins(tall, wide)), (0, -width % across, 0, -height % down))
    tiles = padded.unfold(1, tile[0], down).unfold(2, tile[1], across)
    spectra = torch.fft.rfft2(tiles)[:, None] * torch.fft.rfft2(kernels, tile).conj()[:, None, None]
    responses = torch.fft.irfft2(spectra, tile)[..., :down, :across].transpose(3, 4)
    return responses.flatten(4).flatten(2, 3)[..., :height, :width]


def tile_size(length: int, taps: int) -> int:
    """The power of two that covers an axis with the least work, counting the kernel as one more tile."""
    smallest = max(16, 1 << (taps - 1).bit_length())
    best, least = smallest, -1
    for size in smallest, 2 * smallest, 4 * smallest:
        work = (-(-length // (size - taps + 1)) * 2 + 1) * size
        if least < 0 or work < least:
            best, least = size, work
    return best


filter_fft = primitive("filter_fft", fft_reference, empty_responses)
