"""Spreading images over [0, 1], so that their bit depth and exposure do not matter."""

import torch
from torch import Tensor

SAMPLE = 15_000  # pixels that are looked at for the range, roughly
OUTLIERS = 1000  # one value in so many, at each end, has no say in an image's range

Range = tuple[float, float]


def stretched(batch: Tensor, levels: Range | None = None) -> Tensor:
    """Each image's own range becomes [0, 1], or else `levels` does. Missing pixels become NaN."""
    batch = batch.detach().float().nan_to_num(torch.nan, torch.nan, torch.nan)
    values = batch.flatten(1)
    if levels is None:
        low, high = value_range(
            batch.flatten(2)[..., :: sample_step(batch.shape[2] * batch.shape[3])], values
        )
    else:
        low, high = (values.new_full((1, 1), level) for level in levels)
    span = (high - low).masked_fill(high - low <= 1e-6 * high.abs(), torch.inf)  # only rounding varies
    return (values - low).div_(span).clamp_(0, 1).view(batch.shape)


def sample_step(pixels: int) -> int:
    return pixels // SAMPLE | 1


def value_range(sample: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The `(B, 1)` ends of a `(B, C, N)` sample, outliers apart. `(B, M)` `values` include the extremes."""
    _, channels, count = sample.shape
    # The same for grey and for grey saved as RGB.
    ranks = channels * (sample[:, :1].isfinite().sum(2) // OUTLIERS)
    ends, extremes = [], []
    for sign in -1, 1:
        signed = (sign * sample.flatten(1)).nan_to_num_(-torch.inf)
        ends.append(sign * signed.topk(channels * (count // OUTLIERS) + 1).values.gather(1, ranks))
        extremes.append(sign * (sign * values).nan_to_num_(-torch.inf).amax(1, keepdim=True))
    # Where the outliers are all that there is, they are the picture.
    varies = ends[0] < ends[1]
    return ends[0].where(varies, extremes[0]), ends[1].where(varies, extremes[1])
