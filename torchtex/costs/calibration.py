"""From costs to probabilities, and what held-out pixels say of a model."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchtex.features.filtering import gaussian_blur

BLUR_A_WEIGHT, WIDEST_BLUR = 2.0, 8.0  # in pixels: smoothed labels rest on the costs around them
LEAD = 1e-3  # of a pixel's label, where smoothing overruled its costs
TEMPERATURES = -8, 6  # the range of their logarithms; histogram distances can be tiny
TRIAL_PIXELS = 20_000  # of an image, that calibration looks at


class Trial(NamedTuple):
    """A model's results on labelled pixels."""

    confusion: Tensor  # (classes, classes) counts, the truth down
    margins: Tensor  # (classes, N), from `margins`
    right: Tensor  # (N,): whether those pixels got their labels


def margins(costs: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """`(B, C, H, W)`: how far each class is behind the label. Over a temperature, these are logits."""
    costs = gaussian_blur(costs, min(BLUR_A_WEIGHT * smoothing, WIDEST_BLUR))
    behind = (costs.amin(1, keepdim=True) - costs).sub_(LEAD * bool(smoothing))
    return behind.scatter_(1, labels[:, None], 0)


def try_out(costs: Tensor, labels: Tensor, truth: Tensor, smoothing: float) -> Trial:
    """One image's costs `(1, C, H, W)` and labels `(1, H, W)`, against a truth that is -1 where unknown."""
    classes, truth = costs.shape[1], truth.to(labels.device).flatten()
    pairs = (truth.long() * classes + labels.flatten()).clamp_(min=-1)
    confusion = (pairs + 1).bincount(minlength=classes**2 + 1)[1:].view(classes, classes)
    known = (truth >= 0).nonzero()[:, 0]
    known = known[:: 1 + len(known) // TRIAL_PIXELS]
    behind = margins(costs, labels, smoothing)[0].flatten(1)[:, known]
    return Trial(confusion, behind, labels.flatten()[known] == truth[known])


def pooled(trials: Iterable[Trial]) -> Trial:
    confusions, behind, right = zip(*trials, strict=True)
    return Trial(torch.stack(confusions).sum(0), torch.cat(behind, 1), torch.cat(right))


def class_ious(confusion: Tensor) -> Tensor:
    """NaN for a class of which no pixel was tried."""
    ious = confusion.diagonal() / (confusion.sum(0) + confusion.sum(1) - confusion.diagonal())
    return ious.where(confusion.sum(1) > 0, torch.nan)


def summary(confusion: Tensor) -> dict[str, Any] | None:
    """Accuracy and each class's IoU, as plain data."""
    if not confusion.any():
        return None
    ious = [None if math.isnan(iou) else iou for iou in class_ious(confusion).tolist()]
    return {"accuracy": float(confusion.diagonal().sum() / confusion.sum()), "iou": ious}


def temperature(trial: Trial) -> float:
    """The one at which the mean confidence is the accuracy (after Guo et al., 2017)."""
    if not len(trial.right):
        return 1.0
    step = 1 + len(trial.right) // TRIAL_PIXELS
    behind = trial.margins[:, ::step].cpu()
    accuracy = float((trial.right.sum() + 1) / (len(trial.right) + 2))  # no sample proves a model perfect
    low, high = map(float, TEMPERATURES)
    while high - low > 0.01:
        middle = (low + high) / 2
        confidence = (behind / math.exp(middle)).clamp_(min=-30).exp_().sum(0).reciprocal_().mean()
        low, high = (middle, high) if confidence > accuracy else (low, middle)
    return math.exp(low)
