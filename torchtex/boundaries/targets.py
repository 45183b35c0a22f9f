"""What a detector is trained to give."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from torchtex.features.filtering import gaussian_blur


def boundary_target(masks: Tensor) -> Tensor:
    """`(N, H, W)` labels to the `(1, 1, H, W)` share of them with a border at each pixel, slightly blurred.

    It is -1 where every mask has unlabelled pixels nearby.
    """
    borders = torch.zeros_like(masks, dtype=torch.bool)
    for labels, marks in (masks, borders), (masks.mT, borders.mT):
        differs = labels[:, 1:] != labels[:, :-1]
        marks[:, 1:] |= differs
        marks[:, :-1] |= differs
    known = (
        1 - max_pool2d((masks == -1).float(), 5, 1, 2) if (masks == -1).any() else torch.ones_like(borders)
    )
    votes = known.sum(0)
    share = (borders * known).sum(0) / votes.clamp(min=1)
    return (1.2 * gaussian_blur(share[None, None], 0.8)).clamp_(0, 1).masked_fill_(votes == 0, -1)
