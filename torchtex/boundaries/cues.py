"""From images to the code maps that half discs compare (Haddad, 2007, section 6.2)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from torchtex._arrays import Array, image_tensor
from torchtex._checks import check_images
from torchtex._kernels.half_disc import half_disc_chi2
from torchtex.boundaries.half_disc import regular_bins
from torchtex.boundaries.recipes import Cue
from torchtex.features.cielab import to_lab
from torchtex.features.filtering import gaussian_blur
from torchtex.features.registry import make_descriptor
from torchtex.features.tiling import in_strips
from torchtex.textons.dictionary import TextonDictionary


def as_photographs(images: Array, name: str = "batch", axes: str = "B, C, H, W") -> Tensor:
    """Grey or RGB images as a float tensor. One that is already such keeps its precision."""
    if isinstance(images, Tensor) and images.is_floating_point() and images.ndim > 2:
        check_images(images, name, axes=axes)
    else:
        images = image_tensor(images, name, axes)
    if (channels := images.shape[-3]) not in (1, 3):
        raise ValueError(
            f"{name} must have 1 (grey) or 3 (RGB) channels, got {channels} in shape {tuple(images.shape)}"
        )
    return images


def unit_lab(batch: Tensor) -> Tensor:
    """CIELAB over 100, with L* centred on 0."""
    lab = to_lab(batch).div_(100)
    lab[:, 0] -= 0.5
    return lab


class CueGradient(nn.Module):
    """Maps `unit_lab` images to one cue's half-disc gradients `(B, orientations, H, W)`."""

    def __init__(self, cue: Cue, orientations: int) -> None:
        super().__init__()
        self.cue, self.orientations = cue, orientations
        self.descriptor = make_descriptor(cue.texture) if cue.texture else None
        self.reach: int = getattr(self.descriptor, "radius", 0) + 3
        self.has_codes = hasattr(self.descriptor, "bins")
        if self.has_codes and cue.colour:
            raise ValueError(
                f"{cue.texture} gives codes, so it cannot share a cue with colour {cue.colour!r}"
            )
        self.bins: int = getattr(self.descriptor, "bins", cue.bins)
        self.dictionary = None
        if not self.has_codes and (cue.texture or len(cue.colour) > 1):
            self.dictionary = TextonDictionary(cue.bins, self._vectors(torch.zeros(1, 3, 1, 1)).shape[1])

    def fit(self, labs: Iterable[Tensor], generator: torch.Generator) -> None:
        if self.dictionary is not None:
            self.dictionary.fit((self._vectors(lab)[..., ::3, ::3] for lab in labs), seed=generator)

    def forward(self, lab: Tensor) -> Tensor:
        codes = in_strips(self._codes, lab, self.reach)
        return half_disc_chi2(codes, self.bins, self.cue.radius, self.orientations)

    def _codes(self, lab: Tensor) -> Tensor:
        if self.dictionary is not None:
            return self.dictionary(self._vectors(lab))
        if self.descriptor is not None:
            return self.descriptor(lab[:, :1] + 0.5)
        return regular_bins(lab[:, "Lab".index(self.cue.colour)] + 0.5, self.bins)

    def _vectors(self, lab: Tensor) -> Tensor:
        parts = [gaussian_blur(lab[:, "Lab".index(name), None], 1) for name in self.cue.colour]
        if self.descriptor is not None:
            # Compressed, or the few strongest edges would take most of the textons.
            responses = self.descriptor(lab[:, :1] + 0.5)
            parts.append(responses.div_(responses.abs().add_(0.01).sqrt_()).mul_(0.4))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
