"""Labelled images, and drawing pixels from them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Example(NamedTuple):
    image: Tensor  # (1, C, H, W), on the device of the fit
    mask: Tensor  # (H, W) class indices on the CPU, and -1 where unlabelled


class Pixels(NamedTuple):
    y: Tensor
    x: Tensor
    labels: Tensor


def class_counts(masks: Sequence[Tensor], classes: int) -> Tensor:
    return torch.stack([torch.bincount(mask.flatten() + 1, minlength=classes + 1)[1:] for mask in masks]).sum(
        0
    )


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
    """Crops around the labels, of about `pixels` in all, so that fitting takes bounded time and memory.

    Each keeps an unlabelled `margin` of its surroundings. The classes take turns to choose, so none is lost.
    """
    crops = []
    for image, mask in examples:
        for top, bottom in _spans(mask.shape[0]):
            for left, right in _spans(mask.shape[1]):
                if (counts := class_counts([mask[top:bottom, left:right]], classes)).any():
                    crops.append((image, mask, (top, bottom, left, right), counts))
    order = torch.randperm(len(crops), generator=generator).tolist()
    offers = torch.stack([crops[index][3] for index in order])
    chosen: dict[int, Example] = {}
    have = torch.zeros(classes)
    while offers.any():
        neediest = have.masked_fill(~offers.any(0), torch.inf).argmin()
        if pixels <= 0 and have[neediest] > 0:
            break
        pick = int((offers[:, neediest] > 0).max(0).indices)
        have += offers[pick]
        offers[pick] = 0
        image, mask, box, _ = crops[order[pick]]
        chosen[order[pick]] = crop = _crop(image, mask, box, margin)
        pixels -= crop.mask.numel()
    return [chosen[index] for index in sorted(chosen)]


def _spans(length: int, longest: int = 768) -> list[tuple[int, int]]:
    count = -(-length // longest)
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]


def _crop(image: Tensor, mask: Tensor, box: tuple[int, int, int, int], margin: int) -> Example:
    top, bottom, left, right = box
    y, x = max(top - margin, 0), max(left - margin, 0)
    image = image[..., y : bottom + margin, x : right + margin]
    inner = torch.full(image.shape[2:], -1)
    inner[top - y : bottom - y, left - x : right - x] = mask[top:bottom, left:right]
    return Example(image, inner)
