"""An image's cues as it is, and as it might have been: nearer or further, softer, starker."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import interpolate

from torchtex.cues.cues import vectors_at
from torchtex.cues.source import Levels
from torchtex.features.filtering import gaussian_blur

# The other views. They are fixed, since so few random ones would make a model depend on its seed.
ZOOMS = -0.25, -0.1, 0.2  # logarithms of their magnifications
GAINS = 0.15, -0.2, 0.0  # logarithms of their contrasts
BLURS = 0.0, -0.35, 0.35  # shares of a blurred copy; a negative one sharpens


class View(NamedTuple):
    levels: Levels
    zoom: tuple[float, float] = 1, 1  # down and across

    def vectors_at(self, y: Tensor, x: Tensor) -> Tensor:
        """The `(N, D)` cues at these pixels of the image itself."""
        return vectors_at(self.levels, (y + 0.5) * self.zoom[0] - 0.5, (x + 0.5) * self.zoom[1] - 0.5)


def other_views(describe: Callable[[Tensor], Levels], bands: Tensor) -> Iterator[View]:
    """One view of `(1, C, H, W)` for each of `ZOOMS`."""
    height, width = bands.shape[2:]
    level, softening = bands.mean((2, 3), keepdim=True), gaussian_blur(bands, 1.0) - bands
    for zoom, gain, blur in zip(ZOOMS, GAINS, BLURS, strict=True):
        size = [max(round(side * math.exp(zoom)), 1) for side in (height, width)]
        changed = level.lerp(bands.add(softening, alpha=blur), math.exp(gain))
        yield View(describe(interpolate(changed, size, mode="bicubic")), (size[0] / height, size[1] / width))
