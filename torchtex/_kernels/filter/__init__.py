"""Correlation tap by tap, with whole or separable kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._kernels.window import mean_reference
from torchtex._modes import is_exporting_onnx
from torchtex._precision import without_autocast


def reflect(images: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    """Pad `(..., H, W)` by mirroring about the edge pixels, as often as it takes."""
    height, width = images.shape[-2:]
    if max(left, right) < width and max(top, bottom) < height:
        return F.pad(images, (left, right, top, bottom), mode="reflect")
    for axis, before, after in (-1, left, right), (-2, top, bottom):
        images = images.index_select(axis, _mirrored(images.shape[axis], before, after, images.device))
    return images


def _mirrored(length: int, before: int, after: int, device: torch.device) -> Tensor:
    """The pixel that each place of a padded axis shows."""
    index = torch.arange(-before, length + after, device=device) % max(2 * length - 2, 1)
    return torch.minimum(index, 2 * length - 2 - index)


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
    with without_autocast(like):
        yield torch.float64 if like.is_cuda and not is_exporting_onnx() else like.dtype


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


def _keep_taps(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:])


def _separable_backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None, None]:
    """For the images alone: filter backwards, then fold what lies beyond the edge back inside."""
    columns, rows = (taps.flip(1) for taps in ctx.saved_tensors)
    (count, _, height, width), tall, wide = slope.shape, columns.shape[1], rows.shape[1]
    # With this many zeros round it, the kernel's own mirror shows only zeros.
    padded = F.pad(slope, (wide // 2 + 1, wide // 2 + 1, tall // 2 + 1, tall // 2 + 1))
    parts = [filter_separable(padded[:, k], columns[k, None], rows[k, None])[:, 0] for k in range(len(rows))]
    spread = sum(parts[1:], parts[0])[:, 2 - tall % 2 : -1, 2 - wide % 2 : -1]
    left, right, top, bottom = margins(tall, wide)
    down, across = _mirrored(height, top, bottom, slope.device), _mirrored(width, left, right, slope.device)
    spread = slope.new_zeros(count, height, spread.shape[2]).index_add_(1, down, spread)
    return slope.new_zeros(count, height, width).scatter_add_(2, across.expand_as(spread), spread), None, None


torch.library.register_autograd("torchtex::filter_separable", _separable_backward, setup_context=_keep_taps)
