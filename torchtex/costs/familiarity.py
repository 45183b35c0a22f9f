"""Whether an image looks like those that a model learnt from. It needs no labels, and suits every recipe."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from torchtex.cues.bands import Bands
from torchtex.cues.cues import whole_cells
from torchtex.features.filtering import gaussian_blur
from torchtex.features.pyramid import pyramid
from torchtex.textons.mixture import GaussianMixture

CELL = 16
SCALES, BANDS, COMPONENTS = 4, 3, 6
FAINT = 0.02  # detail this weak, in standard deviations of the images, counts as flat
BLUR = 1.2  # in cells, over which statistics are averaged
# The spread that training adds, since the next image is lit otherwise: to the bands, to the logarithm of
# contrast at all scales together, and to each statistic on its own.
BRIGHTNESS, CONTRAST, TOLERANCE = 0.6, 0.3, 0.02
RAREST = 0.02  # the share of the training images' own cells that count as unfamiliar
TRAINING_CELLS = 4000
FEW_CELLS = 20  # so few show only half of each statistic's variance


class Familiarity(nn.Module):
    """Maps images `(B, C, H, W)` to whether each cell of 16 x 16 pixels is unlike all those of training."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bands = Bands(channels, BANDS)
        self.density = GaussianMixture(COMPONENTS, self.bands.count + 3 * SCALES)
        self.threshold = math.nan  # of the log-density; NaN until it is fitted

    def forward(self, batch: Tensor) -> Tensor:
        return self.density(self._statistics(batch)) < self.threshold

    def fit(self, images: Sequence[Tensor], generator: torch.Generator) -> None:
        self.bands.fit(images)
        cells = torch.cat([self._statistics(image)[0].flatten(1) for image in images], 1)
        drawn = torch.linspace(0, cells.shape[1] - 1, TRAINING_CELLS).round().long()
        noise, bands = torch.randn(len(cells), TRAINING_CELLS, generator=generator), self.bands.count
        noise[:bands] *= BRIGHTNESS
        noise[bands:] *= TOLERANCE
        noise[bands::3] += CONTRAST * torch.randn(TRAINING_CELLS, generator=generator)
        doubt = cells.std(1, correction=0, keepdim=True) * (FEW_CELLS / cells.shape[1]) ** 0.5
        cells = (
            cells[:, drawn]
            + noise.to(cells.device)
            + doubt * torch.randn(noise.shape, generator=generator).to(doubt)
        )
        self.density.fit(cells.T, iterations=8, shrinkage=10, seed=generator)
        self.threshold = float(self.density(cells[None, :, None]).quantile(RAREST))

    def _statistics(self, batch: Tensor) -> Tensor:
        """The bands' means, and at each scale the strength, sparseness and skew of the first one's detail."""
        bands = whole_cells(self.bands(batch))
        statistics = [_around(bands, CELL)]
        for level, image in enumerate(pyramid(bands[:, :1], SCALES)):
            detail = image - gaussian_blur(image, 1.0)
            size = detail.abs()
            mean, power, skew = (_around(maps, CELL >> level) for maps in (size, size * size, detail * size))
            mean, power = mean + FAINT, power + FAINT**2
            statistics += [mean.log(), (power / mean.square()).log(), 2 * skew / power]
        return torch.cat(statistics, 1)[
            ..., : math.ceil(batch.shape[2] / CELL), : math.ceil(batch.shape[3] / CELL)
        ]

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.threshold, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.threshold = float(state)


def _around(maps: Tensor, side: int) -> Tensor:
    return gaussian_blur(avg_pool2d(maps, side), BLUR)
