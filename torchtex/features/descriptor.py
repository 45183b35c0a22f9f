"""What all descriptors share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex._checks import check_images
from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._modes import holds_values, is_differentiated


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


def at_least_single(batch: Tensor) -> Tensor:
    """Half precision is for storage: sums and transforms run in float32."""
    return batch if batch.dtype == torch.float64 else batch.float()


def check_unit_range(batch: Tensor, advice: str, name: str = "batch") -> None:
    """Refuse images that are plainly on another scale than [0, 1]. Overshoot, as from resizing, passes."""
    if not holds_values(batch) or not batch.numel():
        return
    low, high = torch.stack(batch.detach().aminmax()).tolist()
    if not -0.5 <= low <= high <= 1.5:  # or a missing pixel hides the range
        low, high = torch.stack(batch.detach().nan_to_num(0.5, 0.5, 0.5).aminmax()).tolist()
        if low < -0.5 or high > 1.5:
            raise ValueError(f"{name} must lie in [0, 1], got values from {low:g} to {high:g}; {advice}")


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
