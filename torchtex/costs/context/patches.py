"""Pixel-level evidence: how likely each class finds the patch around a cell, at two scales."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex._kernels.filter import reflect
from torchtex._kernels.gaussian import gaussian_score
from torchtex.costs.examples import Example, draw_pixels
from torchtex.features.descriptor import concatenate
from torchtex.features.filtering import gaussian_blur
from torchtex.features.pyramid import halve
from torchtex.textons.mixture import GaussianMixture

SURPRISE = 4.0  # no single patch may count for more than this against a class
PATCHES_A_CLASS, PATCHES_A_COMPONENT = 8000, 800
BLUR, GAIN, OFFSET = 0.4, 0.2, 0.2  # standard deviations of the changes made to each patch


class PatchMixtures(nn.Module):
    """A Gaussian mixture per class over patches. Maps bands to log-probabilities at half resolution."""

    means: Tensor
    whitening: Tensor
    peaks: Tensor

    def __init__(self, bands: int, classes: int, components: int, *, coarse: bool) -> None:
        super().__init__()
        self.coarse, self.size = coarse, 5 if coarse else 6  # sizes that centre on a cell
        depth = self.size**2 + (bands - 1) * self._inner**2
        self.register_buffer("means", torch.zeros(classes, components, depth))
        self.register_buffer("whitening", torch.zeros(classes, components, depth, depth))
        self.register_buffer("peaks", torch.zeros(classes, components))

    @property
    def _inner(self) -> int:
        """The side of the patch in bands after the first, which add little fine detail."""
        return 2 + self.size % 2

    def forward(self, bands: Tensor) -> Tensor:
        patches = self._vectors(self._windows(bands).permute(0, 1, 4, 5, 2, 3))
        scores = gaussian_score(patches, self.means, self.whitening, self.peaks)
        return scores.log_softmax(1).clamp_(min=-SURPRISE)

    def fit(
        self, examples: Sequence[Example], drift: float, change: float, generator: torch.Generator
    ) -> None:
        """Each patch is a little blurred or sharpened and relit, as a texture is from place to place.

        `change` scales those changes, and `drift` is the spread of brightness between images.
        """
        classes, components, depth = self.means.shape
        drawn = draw_pixels(
            [mask for _, mask in examples], torch.full((classes,), PATCHES_A_CLASS), generator
        )
        found = []
        for (bands, _), (y, x, _) in zip(examples, drawn, strict=True):
            # Cells hold every other patch each way; shifted copies hold the rest.
            pair = torch.cat([bands, gaussian_blur(bands, 1.0)])
            shifted = torch.cat([pair.roll((-down, -across), (2, 3)) for down in (0, 1) for across in (0, 1)])
            windows = self._windows(shifted).unflatten(0, (2, 2, 2))
            found.append(self._vectors(windows[y % 2, x % 2, :, :, y // 2, x // 2].movedim(0, -1)))
        sharp, blurred = torch.cat(found, 2).mT
        labels = torch.cat([pixels.labels for pixels in drawn])
        for label in range(classes):
            members = (labels == label).nonzero()[:, 0]
            used = min(1 + len(members) // PATCHES_A_COMPONENT, components)
            shrinkage = 10 * max(PATCHES_A_CLASS / len(members), 1)
            members = members.repeat(max(PATCHES_A_CLASS // len(members), 1)).to(sharp.device)
            blur, gain, offset = torch.randn(3, len(members), 1, generator=generator).to(sharp.device)
            blur, gain = change * blur, change * gain
            points = sharp[members].lerp(blurred[members], BLUR * blur)
            first = points[:, : self.size**2]
            spread, level = torch.std_mean(first, correction=0)
            first.sub_(level).mul_((GAIN * gain).exp()).add_(level + (OFFSET * spread + drift) * offset)
            mixture = GaussianMixture(used, depth)
            mixture.fit(points, iterations=4, floor=1e-3, shrinkage=shrinkage, seed=generator)
            slots = torch.arange(components) % used  # repeats change nothing, as only the best one counts
            self.means[label], self.whitening[label] = mixture.means[slots], mixture.whitening[slots]
            self.peaks[label] = mixture.peaks[slots]

    def _windows(self, bands: Tensor) -> Tensor:
        """A view `(B, C, H / 2, W / 2, size, size)` of the patch centred on each cell."""
        source, step = (halve(bands), 1) if self.coarse else (bands, 2)
        margin = (self.size - step + 1) // 2
        return reflect(source, *[margin] * 4).unfold(2, self.size, step).unfold(3, self.size, step)

    def _vectors(self, patches: Tensor) -> Tensor:
        """`(B, C, size, size, ...)` to `(B, D, ...)`."""
        first = concatenate([patches[:, 0]], 1).flatten(1, 2)
        if patches.shape[1] == 1:
            return first
        inner = slice((self.size - self._inner) // 2, (self.size + self._inner) // 2)
        return concatenate([first, patches[:, 1:, inner, inner].flatten(1, 3)], 1)
