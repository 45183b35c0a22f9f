"""Bringing a volume to the brightness of the training volumes, if it is not there already.

In CT a value has a meaning, and in MRI only its rank has. A histogram also changes with what a volume holds,
so unless the training volumes differed, one whose histogram is a mixture of their patches' is left alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchtex._preparation import sample_pixels
from torchtex._tiles import ceil_div, tiles

SAMPLED_SLICES, SAMPLED_VOXELS = 32, 1 << 16
BINS, PATCHES, PATCHES_A_SIDE = 32, 256, 4
PATCHED_SLICES = 8
EM_ROUNDS = 100
MISFIT = 0.02  # the mean gap between two cumulative histograms, beyond which they differ
EXPLAINED = 0.5  # of that gap from the training volumes as a whole: a gain that leaves less is believed
SHIFT = 0.08  # of the range of values: a smaller change of brightness is one that the networks learn to bear
LANDMARKS = 0.05, 0.2, 0.5, 0.9  # the quantiles that are matched (Nyúl and Udupa, 1999)
DARKEST = 0.002  # the quantile that stands for black, counting a blank background
FEWEST_VOXELS = 256  # that tell anything of a brightness
MOST_CHANNELS = 16  # more are a spectrum, whose shape is what tells its classes apart


class Curve(NamedTuple):
    """Piecewise linear, through these points. Beyond them it goes on at its mean slope."""

    values: list[float]
    targets: list[float]

    def __call__(self, voxels: Tensor) -> Tensor:
        values, targets = self
        slope = overall = (targets[-1] - targets[0]) / (values[-1] - values[0])
        result = (voxels - values[0]).mul_(slope).add_(targets[0])
        for index, value in enumerate(values if len(values) > 2 else ()):
            last = index == len(values) - 1
            after = overall if last else (targets[index + 1] - targets[index]) / (values[index + 1] - value)
            result.add_((voxels - value).clamp_(min=0), alpha=after - slope)
            slope = after
        return result


Curves = Sequence[Curve | None]  # for each channel; None leaves it as it is


class Brightness(nn.Module):
    """Maps a sample `(C, N)` of a volume's voxels to the curves that make it like the training volumes."""

    landmarks: Tensor  # (C, 1 + LANDMARKS); NaN for a channel that is never changed
    edges: Tensor  # (C, BINS - 1), between bins that hold equal shares
    patches: Tensor  # (C, PATCHES, BINS): histograms, of which the first is the whole's
    varies: Tensor  # (C,): whether the training volumes differed, so that every volume is matched

    def __init__(self, channels: int) -> None:
        super().__init__()
        channels *= channels <= MOST_CHANNELS
        self.register_buffer("landmarks", torch.full((channels, 1 + len(LANDMARKS)), torch.nan))
        self.register_buffer("edges", torch.zeros(channels, BINS - 1))
        self.register_buffer("patches", torch.zeros(channels, PATCHES, BINS))
        self.register_buffer("varies", torch.zeros(channels, dtype=torch.bool))

    def forward(self, voxels: Tensor) -> Curves:
        voxels = voxels[:, :: ceil_div(voxels.shape[1], 4 * SAMPLED_VOXELS) | 1].cpu()
        return [self._curve(channel, voxels[channel]) for channel in range(len(self.landmarks))]

    def fit(self, volumes: Sequence[Tensor], masks: Sequence[Tensor], classes: int) -> list[Curves]:
        """Returns the curves that bring these `(C, D, H, W)` volumes to one brightness."""
        curves: list[Curves] = [[] for _ in volumes]
        if not len(self.landmarks):
            return curves
        medians = torch.stack([_class_medians(*pair, classes) for pair in zip(volumes, masks, strict=True)])
        best = int(medians[:, 0].isfinite().sum(1).argmax())
        self._learn([volumes[best]], [[]])
        # The same classes lying at other values show that brightness varies, whatever the volumes hold.
        shifts = (medians - medians[best]).abs().nanmean(2)
        self.varies = (shifts > SHIFT * (self.landmarks[:, -1] - self.landmarks[:, 0])).any(0)
        if self.varies.any():
            curves = [
                [curve if varies else None for curve, varies in zip(self(sample), self.varies, strict=True)]
                for sample in map(sample_voxels, volumes)
            ]
        self._learn(volumes, curves)
        return curves

    def _learn(self, volumes: Sequence[Tensor], curves: Sequence[Curves]) -> None:
        pairs = list(zip(volumes, curves, strict=True))
        samples = torch.cat([corrected(sample_voxels(volume), curves).cpu() for volume, curves in pairs], 1)
        patches = [corrected(patch, curves).cpu() for volume, curves in pairs for patch in _patches(volume)]
        for channel in range(len(self.landmarks)):
            values = samples[channel, :: 1 + samples.shape[1] // (16 * SAMPLED_VOXELS)]
            if len(varied := _varied(values)) < FEWEST_VOXELS:
                continue
            edges = varied.quantile(torch.arange(1, BINS) / BINS)
            self.landmarks[channel], self.edges[channel] = _landmarks(values, varied), edges
            counts = torch.stack([_histogram(_varied(patch[channel]), edges) for patch in patches])
            counts = torch.cat([_histogram(varied, edges)[None], counts[counts.sum(1) > 0]])
            counts = counts[torch.linspace(0, len(counts) - 1, PATCHES).round().long()]
            self.patches[channel] = counts / counts.sum(1, keepdim=True)

    def _curve(self, channel: int, values: Tensor) -> Curve | None:
        """The plainest that will do: none, a straight line, or one through all the landmarks."""
        varied, targets = _varied(values), self.landmarks[channel].cpu()
        if targets.isnan().any() or len(varied) < FEWEST_VOXELS:
            return None
        own = _landmarks(values, varied)
        distinct = torch.cat([torch.tensor([True]), own.diff() > 0])
        if distinct.sum() < 2:
            return None
        own, targets = own[distinct], targets[distinct]
        line, bent = (
            Curve(own[[0, -1]].tolist(), targets[[0, -1]].tolist()),
            Curve(own.tolist(), targets.tolist()),
        )
        if self.varies[channel]:
            return bent
        gain = float(targets[-1] / own[-1])
        before, after = (self._misfit(channel, factor * varied, 1) for factor in (1, gain))
        amplified = abs(gain - 1) > SHIFT and after < EXPLAINED * before
        if not amplified and self._misfit(channel, varied) < MISFIT:
            return None
        return line if self._misfit(channel, line(varied)) < MISFIT else bent

    def _misfit(self, channel: int, values: Tensor, count: int = PATCHES) -> float:
        """How far their histogram is from the likeliest mixture of the first `count` patches', by EM."""
        shares = _histogram(values, self.edges[channel].cpu()) / len(values)
        patches, weights = self.patches[channel, :count].cpu(), torch.full((count,), 1 / count)
        for _ in range(EM_ROUNDS):
            weights = (weights * (patches @ (shares / (weights @ patches + 1e-9)))).clamp_(min=1e-12)
        return float((shares - weights @ patches).cumsum(0).abs().mean())


def corrected(voxels: Tensor, curves: Curves) -> Tensor:
    """`(C, ...)`, with each channel through its curve."""
    if not any(curves):
        return voxels
    return torch.stack([curve(band) if curve else band for band, curve in zip(voxels, curves, strict=True)])


def sample_voxels(volume: Tensor) -> Tensor:
    """`(C, N)`: voxels from all over `(C, D, H, W)`."""
    slices = _spread(volume, SAMPLED_SLICES)
    return sample_pixels(slices, SAMPLED_VOXELS // slices.shape[1]).flatten(1)


def _spread(volume: Tensor, count: int) -> Tensor:
    step = ceil_div(volume.shape[1], count)
    return volume[:, step // 2 :: step]


def _patches(volume: Tensor) -> list[Tensor]:
    slices = _spread(volume, PATCHED_SLICES)
    sides = 1, *(ceil_div(length, PATCHES_A_SIDE) for length in slices.shape[2:])
    return [sample_pixels(slices[:, *core], 1024).flatten(1) for core, *_ in tiles(slices.shape[1:], sides)]


def _varied(values: Tensor) -> Tensor:
    """Without the least and the greatest, which a blank background or a saturated one holds."""
    values = values[values.isfinite()]
    return values[(values > values.min()) & (values < values.max())] if len(values) else values


def _landmarks(values: Tensor, varied: Tensor) -> Tensor:
    black = values[values.isfinite()].quantile(DARKEST)
    return torch.cat([black[None], varied.quantile(torch.tensor(LANDMARKS))])


def _histogram(values: Tensor, edges: Tensor) -> Tensor:
    return torch.bucketize(values.contiguous(), edges).bincount(minlength=BINS).float()


def _class_medians(volume: Tensor, mask: Tensor, classes: int) -> Tensor:
    """`(C, classes)`, and NaN for a class that is not labelled."""
    labels, voxels = mask[mask >= 0].to(volume.device), volume[:, mask >= 0]
    medians = volume.new_full((len(volume), classes), torch.nan)
    for label in labels.unique().tolist():
        medians[:, label] = voxels[:, labels == label].median(1).values
    return medians
