"""Brings images of any range and number of bands to a few bands of unit variance."""

import torch
from torch import Tensor, nn

from torchtex.textons.pca import PCA

MOST_BANDS = 8


class Bands(nn.Module):
    """The leading principal components of the standardised bands, whitened."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("matrix", torch.eye(min(channels, MOST_BANDS), channels))

    def forward(self, batch: Tensor) -> Tensor:
        centred = batch - self.mean[:, None, None]
        if batch.shape[1] == 1:
            return centred * self.matrix
        return (self.matrix @ centred.flatten(2)).unflatten(2, batch.shape[2:])

    def fit(self, pixels: Tensor, class_means: Tensor | None = None) -> None:
        """Fit `(N, C)` pixels. With bands to spare, directions between `(classes, C)` means are kept too."""
        spread, mean = torch.std_mean(pixels.double(), 0, correction=0)
        spread = spread.where(spread > 1e-6 * mean.abs(), 1)  # a constant band stays near zero
        pca = PCA(len(mean), len(mean)).fit((pixels - mean) / spread)
        # The floor keeps a direction that holds only rounding noise from being blown up.
        scale = (pca.variances + 1e-3 * pca.variances[0].clamp(min=1)).rsqrt()
        matrix = scale[:, None] * pca.axes / spread
        if len(mean) > MOST_BANDS and class_means is not None:
            extra = min(len(class_means) - 1, MOST_BANDS // 2)
            leading, rest = matrix[: MOST_BANDS - extra], matrix[MOST_BANDS - extra :]
            gaps = (class_means - class_means.mean(0)).double() @ rest.T
            matrix = torch.cat([leading, torch.linalg.svd(gaps, full_matrices=False).Vh[:extra] @ rest])
        self.mean, self.matrix = mean.float(), matrix[:MOST_BANDS].float()
