"""Correlation tap by tap, with whole or separable kernels.

The references add up shifted copies rather than call `conv2d`, which TF32 and autocast would round.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchtex._kernels.dispatch import primitive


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
    return _correlate(reflect(images, *margins(*kernels.shape[1:]))[:, None], kernels)


def separable_reference(images: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """The same for the outer products of `columns` `(K, h)` and `rows` `(K, w)`."""
    padded = reflect(images, *margins(columns.shape[1], rows.shape[1]))
    return _correlate(_correlate(padded[:, None], columns[:, :, None]), rows[:, None, :])


def _correlate(padded: Tensor, kernels: Tensor) -> Tensor:
    _, height, width = kernels.shape
    rows, columns = padded.shape[2] - height + 1, padded.shape[3] - width + 1
    taps = kernels.flatten(1)[:, :, None, None].unbind(1)
    shifted = [padded[:, :, y : y + rows, x : x + columns] for y in range(height) for x in range(width)]
    total = shifted[0] * taps[0]
    for pixels, tap in zip(shifted[1:], taps[1:], strict=True):
        total = torch.addcmul(total, pixels, tap)
    return total


def empty_responses(images: Tensor, kernels: Tensor, *_: object) -> Tensor:
    return images.new_empty(images.shape[0], kernels.shape[0], *images.shape[1:])


filter_direct = primitive("filter_direct", direct_reference, empty_responses)
filter_separable = primitive("filter_separable", separable_reference, empty_responses)
