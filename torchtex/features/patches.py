"""Raw neighbourhoods as vectors (Varma and Zisserman, 2003)."""

from torch import Tensor

from torchtex._checks import check_images, check_integer
from torchtex._kernels.filter import margins, reflect
from torchtex.features.descriptor import Descriptor, concatenate


def image_patches(batch: Tensor, size: int = 7) -> Tensor:
    """`(B, C, H, W)` to `(B, C * size², H, W)`: each pixel's square neighbourhood, row by row."""
    check_images(batch)
    check_integer(size, "size", 1, 255)
    patches = reflect(batch, *margins(size, size)).unfold(2, size, 1).unfold(3, size, 1)
    return concatenate([patches.permute(0, 1, 4, 5, 2, 3)], 1).flatten(1, 3)


class Patches(Descriptor):
    """Each pixel's `size` x `size` neighbourhood."""

    def __init__(self, size: int = 7) -> None:
        super().__init__()
        check_integer(size, "size", 1, 255)
        self.size = size
        self.radius = size // 2

    def describe(self, batch: Tensor) -> Tensor:
        return image_patches(batch, self.size)
