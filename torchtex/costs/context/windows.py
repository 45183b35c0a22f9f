"""Choosing the windows from the training data.

Large windows give few independent examples, and a network would learn them by heart. So in training, noise
drowns each level of the pyramid unless the labels cover many times more of its cells than it has maps.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex.costs.context.cues import LEVELS
from torchtex.costs.examples import class_counts

NOISE, CAUTION = 0.15, 25


def independent_cells(masks: Sequence[Tensor], classes: int) -> list[float]:
    """For each level, about how many separate examples the labels give: the cells that they touch."""
    counts = torch.zeros(LEVELS, classes)
    for mask in masks:
        for label in class_counts([mask], classes).nonzero()[:, 0].tolist():
            touched = mask == label
            for level in range(LEVELS):
                if level:
                    touched = touched[::2] | touched[1::2]
                    touched = touched[:, ::2] | touched[:, 1::2]
                counts[level, label] += touched.count_nonzero()
    return (counts.sqrt().sum(1).square() / classes).tolist()  # a large class cannot make up for a small one


def distrust(
    vectors: Tensor, labels: Tensor, cue_depths: Sequence[int], depths: Sequence[int], cells: Sequence[float]
) -> Tensor:
    """The noise for each of the `(N, D)` inputs, in units of its spread. Each level is cues, then guesses."""
    members = torch.nn.functional.one_hot(labels).float()
    centred = vectors - vectors.mean(0)
    variances = centred.square().mean(0)  # several times as quick as `var`
    between = (members.T @ centred).square().div(members.sum(0).clamp(min=1)[:, None]).sum(0)
    explained = between / len(vectors) / (variances + 1e-8)
    groups = [size for cues, depth in zip(cue_depths, depths, strict=True) for size in (cues, depth - cues)]
    noise = []
    for index, group in enumerate(explained.split(groups)):
        # A map that stands out by telling the classes apart on its own is spared, as one band of many may be.
        merit = (group / (group.mean() + 1e-8)).clamp(min=1).square()
        noise.append(NOISE**2 + CAUTION * len(group) / cells[index // 2] / merit)
    return torch.cat(noise).sqrt()
