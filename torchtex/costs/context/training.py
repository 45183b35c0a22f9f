"""From views of labelled images to the weights of a network."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from torchtex.costs.context.committee import Committee, TrainingSet
from torchtex.costs.context.noise import independent_cells, touched_cells, training_inputs
from torchtex.costs.context.views import View
from torchtex.costs.examples import class_counts, draw_pixels

VECTORS, VECTORS_A_STEP = 40_000, 128  # that a network trains on, at least
FEWEST_VECTORS = 200  # of a class
BALANCE = (
    0.5  # a class is drawn in proportion to this power of its size, so rare ones get more than their share
)
UNLABELLED_VECTORS = 12_000  # that show how common each class is
EVENNESS = 0.7  # at 1, each image has the same say in a class, however little of it the image shows
EM_ROUNDS = 20
LEAST_SHARES = 0.05  # spread over all classes, so that none dies out


class Lesson(NamedTuple):
    """One labelled image."""

    view: View  # as it is
    others: Iterable[View]  # which may be made only when they are asked for
    mask: Tensor  # (H, W) class indices on the CPU, and -1 where unlabelled
    folds: Tensor  # (H, W)


class Drawn(NamedTuple):
    """The cues at some labelled pixels. All but the vectors are `(N,)`, on the CPU."""

    vectors: Tensor  # (N, D)
    labels: Tensor
    folds: Tensor
    images: Tensor  # the number of each one's image


def train(
    committee: Committee,
    lessons: Sequence[Lesson],
    views: int,
    kinds: Sequence[Sequence[str]],
    cast: Tensor,
    steps: int,
    generator: torch.Generator,
    advance: Callable[[], object] = lambda: None,
    collaged: bool = False,
) -> Tensor:
    """Train on `views` views of each lesson, and return each class's share of what was drawn."""
    classes, masks = committee.output.shape[2], [lesson.mask for lesson in lessons]
    counts = class_counts(masks, classes)
    wanted = wanted_vectors(counts, steps)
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
    drawn = Drawn(torch.cat(vectors), *torch.cat(about, 1))
    cells = independent_cells([touched_cells(mask, classes, len(kinds)) for mask in masks])
    return train_on(committee, drawn, wanted, cells, kinds, cast, steps, generator, advance, collaged)


def wanted_vectors(counts: Tensor, steps: int = 0) -> Tensor:
    """How many to draw of classes that have so many labelled pixels."""
    wanted = counts**BALANCE
    return (wanted * max(VECTORS, VECTORS_A_STEP * steps) / wanted.sum()).clamp(min=FEWEST_VECTORS)


def train_on(
    committee: Committee,
    drawn: Drawn,
    wanted: Tensor,
    cells: Tensor,
    kinds: Sequence[Sequence[str]],
    cast: Tensor,
    steps: int,
    generator: torch.Generator,
    advance: Callable[[], object],
    collaged: bool = False,
) -> Tensor:
    """Train with the classes in the proportions of `wanted`, and return those shares."""
    vectors = drawn.vectors
    groups = drawn.images * len(wanted) + drawn.labels
    weights = (groups.bincount()[groups] + FEWEST_VECTORS / 2) ** -EVENNESS
    weights *= (wanted / drawn.labels.bincount(weights, len(wanted)))[drawn.labels]
    labels, folds, images = (about.to(vectors.device) for about in drawn[1:])
    inputs = training_inputs(vectors, labels, images, kinds, cells, cast, generator, collaged)
    committee.fit(TrainingSet(vectors, labels, folds, weights), inputs, steps, generator, advance)
    return (wanted / wanted.sum()).to(vectors.device)


def class_bias(committee: Committee, lessons: Sequence[Lesson], trained: Tensor) -> Tensor:
    """What to add to the logits of classes whose shares in training were `trained`."""
    masks = [lesson.mask for lesson in lessons]
    total = sum(mask.numel() for mask in masks)
    step = max(round((total / UNLABELLED_VECTORS) ** 0.5), 1)
    places = [step * (mask[::step, ::step] < 0).nonzero().T for mask in masks]
    logits = committee(
        torch.cat([lesson.view.vectors_at(*at) for lesson, at in zip(lessons, places, strict=True)])
    )
    return bias_for(logits.mean(0), step**2, class_counts(masks, len(trained)), total, trained)


def bias_for(logits: Tensor, pixels_each: float, known: Tensor, total: int, trained: Tensor) -> Tensor:
    """`class_bias`, from `(N, classes)` logits at a sample of the unlabelled pixels, and the labels' counts.

    Strokes do not say how common each class is, so EM counts the unlabelled pixels (Saerens et al., 2002).
    Masks are followed only half way, since the next image has other shares, and rare classes matter as much.
    """
    logits, known, shares = logits.T.contiguous(), known.to(trained), trained
    for _ in range(EM_ROUNDS):
        counts = known + pixels_each * (logits + (shares / trained).log()[:, None]).softmax(0).sum(1)
        shares = (1 - LEAST_SHARES) * counts / counts.sum() + LEAST_SHARES / len(trained)
    return (1 - known.sum() / total / 2) * (shares / trained).log()
