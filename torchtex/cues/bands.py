"""Brings images of any range and number of channels to a few bands of unit variance."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex._precision import where_double_works
from torchtex._preparation import sample_pixels
from torchtex.textons.pca import PCA

SAMPLED_PIXELS = 20_000
FLOOR = 1e-3  # of the first band's variance: a direction that holds only rounding noise is not blown up
HEADROOM = 0.5  # of the range of the training images: how far another exposure may reach beyond it
TINT = 0.5  # of the second and third bands in false colour: photographs vary most in brightness


class Bands(nn.Module):
    """The leading principal components of the standardised channels, whitened. Wild values are clipped."""

    low: Tensor
    high: Tensor
    mean: Tensor
    spread: Tensor
    matrix: Tensor

    def __init__(self, channels: int, most: int) -> None:
        super().__init__()
        self.count = min(channels, most)
        self.register_buffer("low", torch.full((channels,), -torch.inf))
        self.register_buffer("high", torch.full((channels,), torch.inf))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.register_buffer("matrix", torch.eye(self.count, channels))

    def forward(self, batch: Tensor) -> Tensor:
        centred = batch.clamp(self.low[:, None, None], self.high[:, None, None]).sub_(
            self.mean[:, None, None]
        )
        if batch.shape[1] == 1:
            return centred.mul_(self.matrix)
        return (self.matrix @ centred.flatten(2)).unflatten(2, batch.shape[2:])

    def to_rgb(self, bands: Tensor) -> Tensor:
        """A picture `(B, 3, H, W)` of about unit variance. All but RGB is shown in false colour."""
        if self.matrix.shape == (3, 3):
            axes = self.matrix * self.spread  # orthogonal, so the inverse needs no solver
            colours = (axes * self.spread).T / axes.square().sum(1) / self.spread.square().mean().sqrt()
            return (colours @ bands.flatten(2)).view_as(bands)
        grey = bands[:, :1] * torch.where(self.matrix[0] @ self.spread < 0, -1, 1)  # bright stays bright
        warm, green = (TINT * bands[:, n : n + 1] if n < self.count else 0 for n in (1, 2))
        return torch.cat([grey + warm - green / 2, grey + green, grey - warm - green / 2], 1)

    def fit(self, images: Sequence[Tensor]) -> None:
        """Fit `(1, C, H, W)` images. Hot pixels and flat areas, such as a data bar, have no say."""
        lows, highs = zip(*map(_range_of_blobs, images), strict=True)
        low, high = torch.stack(lows).amin(0), torch.stack(highs).amax(0)
        headroom = (HEADROOM * (high - low)).where(high > low, torch.inf)
        self.low, self.high = low - headroom, high + headroom
        pixels = where_double_works(_varied_pixels(images).clamp(self.low, self.high))
        spread, mean = torch.std_mean(pixels.double(), 0, correction=0)
        spread = spread.where(spread > 1e-6 * mean.abs(), 1)  # a constant band stays near zero
        pca = PCA(self.count, len(mean)).fit((pixels - mean) / spread)
        scale = (pca.variances + FLOOR * pca.variances[0].clamp(min=1)).rsqrt()
        self.mean, self.spread = mean.to(self.low), spread.to(self.low)
        self.matrix = (scale[:, None] * pca.axes / spread).to(self.low)


def _range_of_blobs(image: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's extremes, among the values that a pixel shares with its right or lower neighbour."""
    pairs = [(image[..., 1:], image[..., :-1]), (image[..., 1:, :], image[..., :-1, :])]
    pairs = [pair for pair in pairs if pair[0].numel()] or [(image, image)]
    low = torch.stack([torch.maximum(*pair).amin((0, 2, 3)) for pair in pairs]).amin(0)
    high = torch.stack([torch.minimum(*pair).amax((0, 2, 3)) for pair in pairs]).amax(0)
    return torch.minimum(low, high), torch.maximum(low, high)


def _varied_pixels(images: Sequence[Tensor]) -> Tensor:
    """`(N, C)` pixels that differ from the one sampled before them, unless most of the images is flat."""
    total = sum(image[0, 0].numel() for image in images)
    shares = [max(SAMPLED_PIXELS * image[0, 0].numel() // total, 16) for image in images]
    pixels = torch.cat(
        [sample_pixels(image[0], share) for image, share in zip(images, shares, strict=True)], 1
    )
    varied = (pixels != pixels.roll(1, 1)).any(0)
    return (pixels[:, varied] if varied.float().mean() > 0.5 else pixels).T
