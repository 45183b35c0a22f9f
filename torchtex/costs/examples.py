"""Labelled images, and drawing pixels from them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchtex._tiles import Box, even_side, tiles

LONGEST_CROP = 768


class Example(NamedTuple):
    image: Tensor  # (1, C, H, W), on the device of the fit
    mask: Tensor  # (H, W) class indices on the CPU, and -1 where unlabelled


class Crop(NamedTuple):
    image: int  # its number
    box: Box
    mask: Tensor


class Pixels(NamedTuple):
    y: Tensor
    x: Tensor
    labels: Tensor


def class_counts(masks: Sequence[Tensor], classes: int) -> Tensor:
    counts = [torch.bincount(mask.flatten() + 1, minlength=classes + 1)[1:] for mask in masks]
    return torch.stack(counts).sum(0)


def draw_pixels(masks: Sequence[Tensor], wanted: Tensor, generator: torch.Generator) -> list[Pixels]:
    """From each mask, its part of about `wanted[c]` pixels of class c, or of all that there are."""
    chances = torch.cat([torch.zeros(1), wanted / class_counts(masks, len(wanted)).clamp(min=1)])
    drawn = []
    for mask in masks:
        y, x = (torch.rand(mask.shape, generator=generator) < chances.take(mask + 1)).nonzero().T
        drawn.append(Pixels(y, x, mask[y, x]))
    return drawn


def draw_vectors(
    examples: Sequence[Example],
    describe: Callable[[Tensor], Tensor],
    classes: int,
    count: int,
    generator: torch.Generator,
) -> list[Tensor]:
    """For each class, `(N, D)` vectors of `describe(image)` at about `count` of its pixels."""
    drawn = draw_pixels([mask for _, mask in examples], torch.full((classes,), count), generator)
    vectors = torch.cat(
        [describe(image)[0][:, y, x].T for (image, _), (y, x, _) in zip(examples, drawn, strict=True)]
    )
    labels = torch.cat([pixels.labels for pixels in drawn])
    return [vectors[labels == label] for label in range(classes)]


def labelled_crops(
    examples: Sequence[Example], classes: int, margin: int, pixels: int, generator: torch.Generator
) -> list[Example]:
    crops = chosen_crops([mask for _, mask in examples], classes, margin, pixels, generator)
    return [Example(examples[image].image[..., box[0], box[1]], mask) for image, box, mask in crops]


def chosen_crops(
    masks: Sequence[Tensor], classes: int, margin: int, pixels: int, generator: torch.Generator
) -> list[Crop]:
    """Crops around the labels, of about `pixels` in all, so that fitting takes bounded time and memory.

    Each keeps an unlabelled `margin` of its surroundings. The classes take turns to choose, so none is lost.
    """
    crops = []
    for image, mask in enumerate(masks):
        for tile in tiles(mask.shape, [even_side(length, LONGEST_CROP) for length in mask.shape], margin):
            if (counts := class_counts([mask[tile.core]], classes)).any():
                crops.append((image, mask, tile, counts))
    order = torch.randperm(len(crops), generator=generator).tolist()
    offers = torch.stack([crops[index][3] for index in order])
    chosen: dict[int, Crop] = {}
    have = torch.zeros(classes)
    while offers.any():
        neediest = have.masked_fill(~offers.any(0), torch.inf).argmin()
        if pixels <= 0 and have[neediest] > 0:
            break
        pick = int((offers[:, neediest] > 0).max(0).indices)
        have += offers[pick]
        offers[pick] = 0
        image, mask, tile, _ = crops[order[pick]]
        inner = torch.full(mask[tile.padded].shape, -1)
        inner[tile.inner] = mask[tile.core]
        chosen[order[pick]] = Crop(image, tile.padded, inner)
        pixels -= inner.numel()
    return [chosen[index] for index in sorted(chosen)]
