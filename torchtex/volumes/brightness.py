"""Bringing a volume to the brightness of the training volumes, if it is not there already.

In CT a value has a meaning, and in MRI only its rank has. A histogram also changes with what a volume holds,
so unless the training volumes differed, one that is a mixture of their classes and patches is left alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from torchtex._preparation import sample_pixels
from torchtex._tiles import ceil_div, tiles

SAMPLED_SLICES, SAMPLED_VOXELS = 32, 1 << 16
BINS, CLASSES, PATCHES = 32, 32, 256  # of a histogram, and the most histograms of each kind
PATCHED_SLICES, PATCHES_A_SIDE = 8, 4
EM_ROUNDS = 100
MISFIT = 0.02  # the mean gap between two cumulative histograms, beyond which they differ
EXPLAINED = 0.5  # of that gap from the training volumes as a whole: a gain that leaves less is believed
SHIFT = 0.08  # of the range of values: a smaller change of brightness is one that the networks learn to bear
LANDMARKS = 0.05, 0.2, 0.5, 0.9  # the quantiles that are matched (Nyúl and Udupa, 1999)
STEEPEST = 2.0  # a curve that bends more than this is moving one class on to another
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


class _Samples(NamedTuple):
    """Voxels `(C, N)` of a training volume, on the CPU."""

    whole: Tensor
    classes: list[Tensor]
    patches: list[Tensor]

    @classmethod
    def of(cls, volume: Tensor, mask: Tensor, classes: int) -> "_Samples":
        labels, voxels = mask[mask >= 0], volume[:, mask >= 0].cpu()
        by_class = [_thinned(voxels[:, labels == label], SAMPLED_VOXELS) for label in range(classes)]
        return cls(sample_voxels(volume).cpu(), by_class, [patch.cpu() for patch in _patches(volume)])

    def medians(self) -> Tensor:
        """`(C, classes)`, and NaN for a class that is not labelled."""
        return torch.stack(
            [pad(voxels, (0, 1), value=torch.nan).nanmedian(1).values for voxels in self.classes], 1
        )

    def corrected(self, curves: Curves) -> "_Samples":
        groups = ([corrected(voxels, curves) for voxels in group] for group in (self.classes, self.patches))
        return _Samples(corrected(self.whole, curves), *groups)


class Brightness(nn.Module):
    """Maps a sample `(C, N)` of a volume's voxels to the curves that make it like the training volumes."""

    landmarks: Tensor  # (C, 1 + LANDMARKS); NaN for a channel that is never changed
    edges: Tensor  # (C, BINS - 1), between bins that hold equal shares
    histograms: Tensor  # (C, 1 + CLASSES + PATCHES, BINS): of the whole, of classes and of patches
    varies: Tensor  # (C,): whether the training volumes differed, so that every volume is matched

    def __init__(self, channels: int) -> None:
        super().__init__()
        channels *= channels <= MOST_CHANNELS
        self.register_buffer("landmarks", torch.full((channels, 1 + len(LANDMARKS)), torch.nan))
        self.register_buffer("edges", torch.zeros(channels, BINS - 1))
        self.register_buffer("histograms", torch.zeros(channels, 1 + CLASSES + PATCHES, BINS))
        self.register_buffer("varies", torch.zeros(channels, dtype=torch.bool))

    def forward(self, voxels: Tensor) -> Curves:
        voxels = _thinned(voxels, 4 * SAMPLED_VOXELS).cpu()
        return [self._curve(channel, voxels[channel]) for channel in range(len(self.landmarks))]

    def fit(self, volumes: Sequence[Tensor], masks: Sequence[Tensor], classes: int) -> list[Curves]:
        """Returns the curves that bring these `(C, D, H, W)` volumes to one brightness."""
        curves: list[Curves] = [[] for _ in volumes]
        if not len(self.landmarks):
            return curves
        samples = [_Samples.of(*pair, classes) for pair in zip(volumes, masks, strict=True)]
        medians = torch.stack([sample.medians() for sample in samples])  # (volumes, C, classes)
        best = int(medians[:, 0].isfinite().sum(1).argmax())
        self._learn([samples[best]])
        # The same class at another value shows that brightness varies, whatever the volumes hold.
        brightest = medians[best].nan_to_num(-torch.inf).argmax(1, keepdim=True)
        shifts = (medians - medians[best]).abs().take_along_dim(brightest[None], 2)[..., 0]
        ranges = (self.landmarks[:, -1] - self.landmarks[:, 0]).cpu()
        self.varies.copy_((shifts > SHIFT * ranges).any(0))
        if self.varies.any():
            curves = [
                [
                    curve if varies else None
                    for curve, varies in zip(self(one.whole), self.varies, strict=True)
                ]
                for one in samples
            ]
        self._learn([sample.corrected(own) for sample, own in zip(samples, curves, strict=True)])
        return curves

    def _learn(self, samples: Sequence[_Samples]) -> None:
        whole = _thinned(torch.cat([sample.whole for sample in samples], 1), 16 * SAMPLED_VOXELS)
        classes = [torch.cat(parts, 1) for parts in zip(*(sample.classes for sample in samples), strict=True)]
        patches = [patch for sample in samples for patch in sample.patches]
        for channel, values in enumerate(whole):
            if len(varied := _varied(values)) < FEWEST_VOXELS:
                continue
            edges = varied.quantile(torch.arange(1, BINS) / BINS)
            self.landmarks[channel], self.edges[channel] = _landmarks(values, varied), edges
            rows = []
            for group, count in ([], 1), (classes, CLASSES), (patches, PATCHES):
                parts = [varied, *(_varied(part[channel]) for part in group)]
                counts = torch.stack([_histogram(part, edges) for part in parts if len(part)])
                rows.append(counts[torch.linspace(0, len(counts) - 1, count).round().long()])
            self.histograms[channel] = normalize(torch.cat(rows), p=1)

    def _curve(self, channel: int, values: Tensor) -> Curve | None:
        varied, targets = _varied(values), self.landmarks[channel].cpu()
        if targets.isnan().any() or len(varied) < FEWEST_VOXELS:
            return None
        own = _landmarks(values, varied)
        distinct = torch.cat([torch.tensor([True]), own.diff() > 0])
        if distinct.sum() < 2:
            return None
        own, targets = own[distinct], targets[distinct]
        line = Curve(own[[0, -1]].tolist(), targets[[0, -1]].tolist())
        if self.varies[channel]:
            slopes = targets[1:].diff() / line(own[1:]).diff()
            gentle = ((slopes > 1 / STEEPEST) & (slopes < STEEPEST)).all()
            return Curve(own.tolist(), targets.tolist()) if gentle else line
        gain = float(targets[-1] / own[-1])
        before, after = (self._misfit(channel, factor * varied, 1) for factor in (1, gain))
        amplified = abs(gain - 1) > SHIFT and after < EXPLAINED * before
        return line if amplified or self._misfit(channel, varied) > MISFIT else None

    def _misfit(self, channel: int, values: Tensor, count: int | None = None) -> float:
        """How far their histogram is from the likeliest mixture of the first `count` known ones, by EM."""
        shares = _histogram(values, self.edges[channel].cpu()) / len(values)
        known = self.histograms[channel, :count].cpu()
        weights = torch.full((len(known),), 1 / len(known))
        for _ in range(EM_ROUNDS):
            weights = (weights * (known @ (shares / (weights @ known + 1e-9)))).clamp_(min=1e-12)
        return float((shares - weights @ known).cumsum(0).abs().mean())


def corrected(voxels: Tensor, curves: Curves) -> Tensor:
    """`(C, ...)`, with each channel through its curve."""
    if not any(curves):
        return voxels
    return torch.stack([curve(band) if curve else band for band, curve in zip(voxels, curves, strict=True)])


def sample_voxels(volume: Tensor) -> Tensor:
    """`(C, N)`: voxels from all over `(C, D, H, W)`."""
    slices = _spread(volume, SAMPLED_SLICES)
    return sample_pixels(slices, SAMPLED_VOXELS // slices.shape[1]).flatten(1)


def _thinned(voxels: Tensor, most: int) -> Tensor:
    return voxels[:, :: ceil_div(voxels.shape[1], most) | 1]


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
