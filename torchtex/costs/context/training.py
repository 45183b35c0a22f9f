"""From views of labelled images to the weights of a network."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from torchtex.costs.context.committee import Committee, TrainingSet
from torchtex.costs.context.noise import independent_cells, training_inputs
from torchtex.costs.context.views import View
from torchtex.costs.examples import class_counts, draw_pixels

VECTORS = 40_000  # that a network trains on
FEWEST_VECTORS = 200  # of a class
BALANCE = (
    0.5  # a class is drawn in proportion to this power of its size, so rare ones get more than their share
)
UNLABELLED_VECTORS = 12_000  # that show how common each class is
EM_ROUNDS = 20
LEAST_SHARES = 0.05  # spread over all classes, so that none dies out


class Lesson(NamedTuple):
    """One labelled image."""

    view: View  # as it is
    others: Iterable[View]  # which may be made only when they are asked for
    mask: Tensor  # (H, W) class indices on the CPU, and -1 where unlabelled
    folds: Tensor  # (H, W)


def train(
    committee: Committee,
    lessons: Sequence[Lesson],
    views: int,
    kinds: Sequence[Sequence[str]],
    cast: Tensor,
    steps: int,
    generator: torch.Generator,
    advance: Callable[[], object] = lambda: None,
) -> Tensor:
    """Train on `views` views of each lesson, and return each class's share of what was drawn."""
    classes, masks = committee.output.shape[2], [lesson.mask for lesson in lessons]
    counts = class_counts(masks, classes)
    wanted = counts**BALANCE
    wanted = (wanted * VECTORS / wanted.sum()).clamp(min=FEWEST_VECTORS)
    # Where a class has pixels to spare, each view shows other ones.
    chances = wanted / torch.minimum(wanted, counts).clamp(min=1) / views
    vectors, about = [], []
    for index, (lesson, (y, x, labels)) in enumerate(
        zip(lessons, draw_pixels(masks, wanted, generator), strict=True)
    ):
        if not len(labels):
            continue
        pixels = torch.stack([labels.long(), lesson.folds[y, x], torch.full_like(y, index)])
        for view in chain([lesson.view], lesson.others):
            shown = torch.rand(len(labels), generator=generator) < chances[pixels[0]]
            vectors.append(view.vectors_at(y[shown], x[shown]))
            about.append(pixels[:, shown])
            advance()
    everything, described = torch.cat(vectors), torch.cat(about, 1)
    weights = (wanted / described[0].bincount(minlength=classes).clamp(min=1))[described[0]]
    labels, folds, images = described.to(everything.device)
    cells = independent_cells(masks, classes, len(kinds))
    inputs = training_inputs(everything, labels, images, kinds, cells, cast, generator)
    committee.fit(TrainingSet(everything, labels, folds, weights), inputs, steps, generator, advance)
    return (wanted / wanted.sum()).to(everything.device)


def class_bias(committee: Committee, lessons: Sequence[Lesson], trained: Tensor) -> Tensor:
    """What to add to the logits of classes whose shares in training were `trained`.

    Strokes do not say how common each class is, so EM counts the unlabelled pixels (Saerens et al., 2002).
    Masks are followed only half way, since the next image has other shares, and rare classes matter as much.
    """
    masks = [lesson.mask for lesson in lessons]
    total = sum(mask.numel() for mask in masks)
    step = max(round((total / UNLABELLED_VECTORS) ** 0.5), 1)
    places = [step * (mask[::step, ::step] < 0).nonzero().T for mask in masks]
    logits = committee(
        torch.cat([lesson.view.vectors_at(*at) for lesson, at in zip(lessons, places, strict=True)])
    )
    logits, known = logits.mean(0).T.contiguous(), class_counts(masks, len(trained)).to(trained)
    shares = trained
    for _ in range(EM_ROUNDS):
        counts = known + step**2 * (logits + (shares / trained).log()[:, None]).softmax(0).sum(1)
        shares = (1 - LEAST_SHARES) * counts / counts.sum() + LEAST_SHARES / len(trained)
    return (1 - known.sum() / total / 2) * (shares / trained).log()
