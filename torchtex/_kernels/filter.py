"""Correlation tap by tap, with whole or separable kernels."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.window import mean_reference


def reflect(images: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    """Pad `(..., H, W)` by mirroring about the edge pixels, as often as it takes."""
    height, width = images.shape[-2:]
    if max(left, right) < width and max(top, bottom) < height:
        return F.pad(images, (left, right, top, bottom), mode="reflect")
    for axis, before, after in (-1, left, right), (-2, top, bottom):
        last = images.shape[axis] - 1
        index = torch.arange(-before, last + 1 + after, device=images.device) % max(2 * last, 1)
        images = images.index_select(axis, torch.minimum(index, 2 * last - index))
    return images


def margins(height: int, width: int) -> tuple[int, int, int, int]:
    """How far a kernel reaches left, right, up and down. An even one reaches further up and left."""
    return width // 2, (width - 1) // 2, height // 2, (height - 1) // 2


def direct_reference(images: Tensor, kernels: Tensor) -> Tensor:
    """Images `(N, H, W)` and kernels `(K, h, w)` to `(N, K, H, W)`, reflecting at the edge."""
    return _correlate(reflect(images[:, None], *margins(*kernels.shape[1:])), kernels)


def separable_reference(images: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """The same for the outer products of `columns` `(K, h)` and `rows` `(K, w)`."""
    padded = reflect(images[:, None], *margins(columns.shape[1], rows.shape[1]))
    return _correlate(_correlate(padded, columns[:, :, None]), rows[:, None, :])


def energy_reference(images: Tensor, columns: Tensor, rows: Tensor, window: int) -> Tensor:
    """The mean magnitude of those responses over a window that is clipped at the edge."""
    return mean_reference(separable_reference(images, columns, rows).abs(), window, False)


def _correlate(padded: Tensor, kernels: Tensor) -> Tensor:
    """One input channel under every kernel, or one channel under each."""
    with full_precision(padded) as dtype:
        return F.conv2d(padded.to(dtype), kernels[:, None].to(dtype), groups=padded.shape[1]).to(padded.dtype)


@contextmanager
def full_precision(like: Tensor) -> Iterator[torch.dtype]:
    """Turn autocast off, and give a type whose products TF32 leaves alone. Its own switch is global."""
    with torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False):
        yield torch.float64 if like.is_cuda else like.dtype


def convolve(maps: Tensor, kernels: Tensor, biases: Tensor, stride: int, padding: int) -> Tensor:
    """`conv2d` in the maps' own precision, whatever TF32's switch and autocast say."""
    with full_precision(maps) as dtype:
        if torch.compiler.is_compiling():  # the compiler drops `allow_tf32`
            return F.conv2d(maps.to(dtype), kernels.to(dtype), biases.to(dtype), stride, padding).to(
                maps.dtype
            )
        return torch._convolution(
            maps,
            kernels.to(maps.dtype),
            biases.to(maps.dtype),
            stride=[stride] * 2,
            padding=[padding] * 2,
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=1,
            benchmark=False,
            deterministic=True,
            cudnn_enabled=True,
            allow_tf32=False,
        )


def empty_responses(images: Tensor, kernels: Tensor, *_: object) -> Tensor:
    return images.new_empty(images.shape[0], kernels.shape[0], *images.shape[1:])


filter_direct = primitive("filter_direct", direct_reference, empty_responses)
filter_separable = primitive("filter_separable", separable_reference, empty_responses)
filter_energy = primitive("filter_energy", energy_reference, empty_responses)
