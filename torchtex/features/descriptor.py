"""What all descriptors share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from torchtex._checks import check_images
from torchtex._kernels.huge_pages import on_huge_pages

_STRIP_PIXELS = 1 << 18


class Descriptor(nn.Module):
    """Maps images `(B, C, H, W)` to vectors `(B, D, H, W)` or codes `(B, H, W)`.

    A lone image `(C, H, W)`, as a dataset's transform gets it, gives a result without the batch axis.
    `radius` is how many pixels away an input can change a result.
    """

    radius: int

    def describe(self, batch: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Tensor) -> Tensor:
        if isinstance(batch, Tensor) and batch.ndim == 3:
            return self.describe(batch[None])[0]
        return self.describe(batch)


def is_differentiated(*tensors: Tensor) -> bool:
    """Whether derivatives may be asked for, now or of an exported graph. The fast kernels have none."""
    return (
        (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch.compiler.is_exporting()
    )


def holds_values(tensor: Tensor) -> bool:
    """False while the tensor is traced, faked or transformed: its values cannot be read then."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or isinstance(tensor, torch._subclasses.FakeTensor)
        or tensor.is_meta
    )


def at_least_single(batch: Tensor) -> Tensor:
    """Half precision is for storage: sums and transforms run in float32."""
    return batch if batch.dtype == torch.float64 else batch.float()


def check_unit_range(batch: Tensor, advice: str) -> None:
    """Refuse images that are plainly on another scale than [0, 1]. Overshoot, as from resizing, passes."""
    if not holds_values(batch) or not batch.numel():
        return
    low, high = torch.stack(batch.detach().aminmax()).tolist()
    if not -0.5 <= low <= high <= 1.5:  # or a missing pixel hides the range
        low, high = torch.stack(batch.detach().nan_to_num(0.5, 0.5, 0.5).aminmax()).tolist()
        if low < -0.5 or high > 1.5:
            raise ValueError(f"batch must lie in [0, 1], got values from {low:g} to {high:g}; {advice}")


def to_grey(batch: Tensor) -> Tensor:
    """The luma of RGB images (ITU-R BT.601), as `(B, 1, H, W)`. Other images are returned as they are."""
    check_images(batch)
    if batch.shape[1] != 3:
        return batch
    red, green, blue = batch.split(1, dim=1)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def concatenate(parts: Sequence[Tensor], dim: int) -> Tensor:
    """`torch.cat`, on memory that is quick to fill."""
    if not (parts[0].is_cpu and holds_values(parts[0])) or is_differentiated(*parts):
        return torch.cat(list(parts), dim)
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    result = on_huge_pages(parts[0].new_empty(shape))
    # Unlike `cat`, `copy_` uses every thread on strided parts.
    for place, part in zip(result.split([part.shape[dim] for part in parts], dim), parts, strict=True):
        place.copy_(part)
    return result


def in_strips(describe: Callable[[Tensor], Tensor], batch: Tensor, radius: int) -> Tensor:
    """`describe(batch)`, a strip of rows at a time, so that its temporaries stay small."""
    count, channels, height, width = batch.shape
    if not holds_values(batch) or is_differentiated(batch) or not count:
        return describe(batch)
    pixels = _STRIP_PIXELS if batch.is_cpu else 64 * _STRIP_PIXELS
    rows = max(pixels // (channels * width), 4 * radius, 1)
    images = max(rows // height, 1)
    if images >= count and rows >= height:
        return describe(batch)
    result = None
    for first in range(0, count, images):
        for top in range(0, height, rows):
            start = max(top - radius, 0)
            strip = describe(batch[first : first + images, :, start : top + rows + radius])
            if result is None:
                result = on_huge_pages(strip.new_empty(count, strip.shape[1], height, width))
            result[first : first + images, :, top : top + rows] = strip[:, :, top - start :][:, :, :rows]
    assert result is not None
    return result
