"""Pixel-level evidence: how likely each class finds the patch around a cell, at two scales."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex._kernels.filter import reflect
from torchtex._kernels.gaussian import gaussian_score
from torchtex.costs.examples import Example, draw_pixels
from torchtex.cues.cues import whole_cells
from torchtex.features.descriptor import concatenate
from torchtex.features.filtering import gaussian_blur
from torchtex.features.pyramid import halve
from torchtex.textons.mixture import GaussianMixture

DEAREST = 4.0  # the most that one patch or pixel can count against a class
PATCHES_A_CLASS, PATCHES_A_COMPONENT = 8000, 800
BLUR, GAIN, OFFSET = 0.4, 0.2, 0.2  # standard deviations of the changes made to each patch
ITERATIONS, FLOOR, SHRINKAGE = 4, 1e-3, 10  # of EM


class PatchMixtures(nn.Module):
    """Maps bands to each class's log-probability at half resolution: by fine patches, then by coarse ones."""

    def __init__(self, bands: int, classes: int, components: int) -> None:
        super().__init__()
        self.fine = ClassMixtures(bands, classes, components, coarse=False)
        self.coarse = ClassMixtures(bands, classes, components, coarse=True)

    def forward(self, bands: Tensor) -> Tensor:
        return torch.cat([self.fine(bands), self.coarse(bands)], 1)

    def fit(self, samples: Sequence[Example], change: float, generator: torch.Generator) -> None:
        """Each patch is a little blurred or sharpened and relit, as a texture is from place to place.

        `change` scales those changes. Each sample is of one class.
        """
        classes = len(self.fine.means)
        drawn = draw_pixels([mask for _, mask in samples], torch.full((classes,), PATCHES_A_CLASS), generator)
        labels = torch.stack([mask.max() for _, mask in samples])
        levels = torch.stack([bands[:, 0].mean() for bands, _ in samples]).cpu()
        deviations = torch.cat(
            [levels[labels == label] - levels[labels == label].mean() for label in range(classes)]
        )
        drift = float(deviations.square().mean().sqrt())
        for label in range(classes):
            own = (labels == label).nonzero()[:, 0].tolist()
            pairs = {index: _shifted_pairs(whole_cells(samples[index].image)) for index in own}
            for mixtures in self.fine, self.coarse:
                found = [_patches_at(mixtures, pairs[index], *drawn[index][:2]) for index in own]
                sharp, blurred = torch.cat(found, 2).mT
                points = _varied(sharp, blurred, mixtures.size**2, drift, change, generator)
                mixtures.fit_class(label, points, len(sharp), ITERATIONS, generator)


class ClassMixtures(nn.Module):
    """A Gaussian mixture per class over patches of one scale."""

    means: Tensor
    whitening: Tensor
    peaks: Tensor

    def __init__(self, bands: int, classes: int, components: int, *, coarse: bool) -> None:
        super().__init__()
        self.coarse, self.size = coarse, 5 if coarse else 6  # sizes that centre on a cell
        self.inner = 2 + self.size % 2  # the side in bands after the first, which add little fine detail
        depth = self.size**2 + (bands - 1) * self.inner**2
        self.register_buffer("means", torch.zeros(classes, components, depth))
        self.register_buffer("whitening", torch.zeros(classes, components, depth, depth))
        self.register_buffer("peaks", torch.zeros(classes, components))

    def forward(self, bands: Tensor) -> Tensor:
        return self.score(self.patches(bands))

    def patches(self, bands: Tensor) -> Tensor:
        """`(B, D, H / 2, W / 2)`: the patch centred on each cell, as a vector."""
        return self.vectors(self.windows(bands).permute(0, 1, 4, 5, 2, 3))

    def score(self, patches: Tensor) -> Tensor:
        scores = gaussian_score(patches, self.means, self.whitening, self.peaks)
        return scores.log_softmax(1).clamp_(min=-DEAREST)

    def fit_class(
        self, label: int, points: Tensor, distinct: int, iterations: int, generator: torch.Generator
    ) -> None:
        """Fit `(N, D)` patches, which were made from `distinct` ones."""
        _, components, depth = self.means.shape
        used = min(1 + distinct // PATCHES_A_COMPONENT, components)
        shrinkage = SHRINKAGE * max(len(points) / distinct, 1)
        mixture = GaussianMixture(used, depth)
        mixture.fit(points, iterations=iterations, floor=FLOOR, shrinkage=shrinkage, seed=generator)
        slots = torch.arange(components) % used  # repeats change nothing, as only the best one counts
        self.means[label], self.whitening[label] = mixture.means[slots], mixture.whitening[slots]
        self.peaks[label] = mixture.peaks[slots]

    def windows(self, bands: Tensor) -> Tensor:
        """A view `(B, C, H / 2, W / 2, size, size)` of the patch centred on each cell."""
        source, step = (halve(bands), 1) if self.coarse else (bands, 2)
        margin = (self.size - step + 1) // 2
        return reflect(source, *[margin] * 4).unfold(2, self.size, step).unfold(3, self.size, step)

    def vectors(self, patches: Tensor) -> Tensor:
        """`(B, C, size, size, ...)` to `(B, D, ...)`."""
        first = concatenate([patches[:, 0]], 1).flatten(1, 2)
        if patches.shape[1] == 1:
            return first
        inner = slice((self.size - self.inner) // 2, (self.size + self.inner) // 2)
        return concatenate([first, patches[:, 1:, inner, inner].flatten(1, 3)], 1)


def _shifted_pairs(bands: Tensor) -> Tensor:
    """Eight copies: shifted down or not, across or not, and sharp or blurred.

    Cells hold every other patch each way, and the shifted copies hold the rest.
    """
    pair = torch.cat([bands, gaussian_blur(bands, 1.0)])
    return torch.cat([pair.roll((-down, -across), (2, 3)) for down in (0, 1) for across in (0, 1)])


def _patches_at(mixtures: ClassMixtures, pairs: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`(2, D, N)`: the sharp and the blurred patch at each of these pixels."""
    windows = mixtures.windows(pairs).unflatten(0, (2, 2, 2))  # down, across, blur, band, cell (2), patch (2)
    return mixtures.vectors(windows[y % 2, x % 2, :, :, y // 2, x // 2].movedim(0, -1))


def _varied(
    sharp: Tensor, blurred: Tensor, area: int, drift: float, change: float, generator: torch.Generator
) -> Tensor:
    """Enough changed copies of `(N, D)` patches. `drift` is the spread of brightness between images."""
    repeats = max(PATCHES_A_CLASS // len(sharp), 1)
    blur, gain, offset = torch.randn(3, repeats * len(sharp), 1, generator=generator).to(sharp.device)
    points = sharp.repeat(repeats, 1).lerp_(blurred.repeat(repeats, 1), BLUR * change * blur)
    first = points[:, :area]
    spread, level = torch.std_mean(first, correction=0)
    first.sub_(level).mul_((GAIN * change * gain).exp()).add_(level + (OFFSET * spread + drift) * offset)
    return points
