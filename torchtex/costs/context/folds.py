"""Dividing labelled pixels into folds that lie apart, so that a held-out pixel is news."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex.costs.examples import class_counts

FOLDS = 4
FEWEST_IMAGES = 3  # with fewer, holding out whole images would leave too little to learn from
LARGEST_SHARE = 0.7  # of a class, that one fold may hold
BLOCKS, SIDES = 4, (16, 128)  # along an image's shorter side, and the limits of a block's side


def fold_maps(masks: Sequence[Tensor], classes: int, blocks: Sequence[Tensor] = ()) -> list[Tensor]:
    """Each pixel's fold `(H, W)`: its image's, or for a class that few images show, its block's.

    A class that lies in too few blocks as well is never held out, and gets -1. Given their `blocks`' folds,
    `masks` may be the labels of any pixels.
    """
    blocks = blocks or [block_folds(*mask.shape) for mask in masks]
    images = [torch.full_like(folds, index % FOLDS) for index, folds in enumerate(blocks)]
    if len(masks) < FEWEST_IMAGES:
        images = list(blocks)
    by_image = _spread_out(masks, images, classes)
    if by_image.all():
        return images
    by_block, folds = _spread_out(masks, blocks, classes), []
    for mask, image, block in zip(masks, images, blocks, strict=True):
        labels = mask.long()
        folds.append(image.where(by_image[labels] | (mask < 0), block.where(by_block[labels], -1)))
    return folds


def block_folds(height: int, width: int) -> Tensor:
    side = min(max(min(height, width) // BLOCKS, SIDES[0]), SIDES[1])
    down, across = ((torch.arange(length) // side % 2).to(torch.int8) for length in (height, width))
    return 2 * down[:, None] + across


def _spread_out(masks: Sequence[Tensor], folds: Sequence[Tensor], classes: int) -> Tensor:
    """Whether each class keeps enough pixels when any one fold is held out."""
    pairs = [(mask * FOLDS + fold).clamp_(min=-1) for mask, fold in zip(masks, folds, strict=True)]
    counts = class_counts(pairs, classes * FOLDS).view(classes, FOLDS)
    return counts.amax(1) <= LARGEST_SHARE * counts.sum(1)
