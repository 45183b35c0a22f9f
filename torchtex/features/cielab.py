"""Smoothed perceptual colour (Haddad, 2007, section 6.1)."""

from torch import Tensor

from torchtex._checks import check_images
from torchtex._kernels import lab
from torchtex._modes import is_differentiated
from torchtex.features.descriptor import Descriptor, at_least_single, check_unit_range
from torchtex.features.filtering import gaussian_blur, gaussian_radius


def smoothed_cielab(batch: Tensor, sigma: float = 1.0) -> Tensor:
    """sRGB or grey images in [0, 1] to L*, a*, b* `(B, 3, H, W)`, blurred by `sigma`. L* is 0 to 100."""
    check_images(batch)
    if batch.shape[1] not in (1, 3):
        raise ValueError(f"batch must have 1 or 3 channels, got {batch.shape[1]} in {tuple(batch.shape)}")
    check_unit_range(batch, "CIELAB needs sRGB on that scale, so divide by the white level")
    return gaussian_blur(to_lab(batch), sigma).to(batch.dtype)


def to_lab(batch: Tensor) -> Tensor:
    """The conversion alone, in at least single precision, for images that are known to suit it."""
    return (lab.reference if is_differentiated(batch) else lab.srgb_to_lab)(at_least_single(batch))


class CIELAB(Descriptor):
    """Colour in which distance follows perceived difference, blurred by `sigma` (0 for none)."""

    colour = True

    def __init__(self, sigma: float = 1.0) -> None:
        super().__init__()
        self.sigma = sigma
        self.radius = gaussian_radius(sigma)

    def describe(self, batch: Tensor) -> Tensor:
        return smoothed_cielab(batch, self.sigma)
