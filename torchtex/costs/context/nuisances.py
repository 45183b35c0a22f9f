"""Changes that say nothing of the class, measured on the examples so that training can ignore them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from torchtex.costs.examples import Example
from torchtex.features.filtering import gaussian_blur


def brightness_drift(examples: Sequence[Example], classes: int) -> float:
    """How far the first band of one and the same class moves from image to image."""
    counts, sums, _ = _moments(examples, classes)
    shifts = (sums - counts * sums.sum(0) / counts.sum(0)).sum(1) / counts.sum(1)
    return float(shifts.square().mean().sqrt())


def class_spread(examples: Sequence[Example], classes: int) -> float:
    """The standard deviation of the first band within the most even class."""
    count, total, squares = _moments(examples, classes).sum(1)
    return float((squares / count - (total / count).square()).min().clamp(min=0).sqrt())


def _moments(examples: Sequence[Example], classes: int) -> Tensor:
    """`(3, images, classes)`: the count, sum and sum of squares of the first band."""
    moments = []
    for bands, mask in examples:
        labels, values = mask.flatten() + 1, bands[0, 0].flatten().cpu().double()
        weights = None, values, values.square()
        moments.append(torch.stack([labels.bincount(weight, classes + 1)[1:] for weight in weights]))
    return torch.stack(moments, 1)


def lighting_directions(describe: Callable[[Tensor], list[Tensor]], bands: Tensor, offset: float) -> Tensor:
    """The `(2, D)` change in the maps of all levels when an image is brighter, or has more contrast."""
    probe = bands[..., :128, :128]
    brighter = torch.cat([probe[:, :1] + offset, probe[:, 1:]], 1)
    starker = probe.lerp(probe.mean((2, 3), keepdim=True), -0.15)
    levels = describe(torch.cat([probe, brighter, starker]))
    return torch.cat([(maps[1:] - maps[:1]).mean((2, 3)) for maps in levels], 1)


def image_shifts(vectors: Sequence[Tensor], labels: Tensor) -> Tensor:
    """How each image's `(N, D)` vectors differ from those of the same classes in all images."""
    everything, members = torch.cat(list(vectors)), torch.nn.functional.one_hot(labels).float()
    residuals = everything - (members.T @ everything / members.sum(0).clamp(min=1)[:, None])[labels]
    shifts = [part.mean(0) for part in residuals.split([len(part) for part in vectors]) if len(part)]
    return torch.stack(shifts) / len(shifts) ** 0.5


def unevenness(samples: Sequence[Example]) -> float:
    """From 0 to 1: how much fine contrast drifts within the samples. Photographs give about 1.

    Training changes samples by this share of the usual amount, so even ones may differ subtly.
    """
    drifts = [0.0]
    for bands, _ in samples:
        side = min(32, max(min(bands.shape[2:]) // 2, 1))
        energy = avg_pool2d((bands - gaussian_blur(bands, 1.0))[:, :1].square(), side)
        drifts.append(float(energy.add(1e-6).log().std(correction=0)) / 2)
    return min(max(drifts) / 0.1, 1)
