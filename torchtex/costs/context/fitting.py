"""Fitting the default scorer to masks or to samples, and choosing how much to smooth."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchtex.costs.calibration import Trial, class_ious, pooled, temperature, try_out
from torchtex.costs.context.collage import collages, unevenness
from torchtex.costs.context.committee import Committee
from torchtex.costs.context.folds import fold_maps
from torchtex.costs.context.network import apply_layers
from torchtex.costs.context.noise import colour_casts
from torchtex.costs.context.patches import PatchMixtures
from torchtex.costs.context.scorer import FROM_SAMPLES, ContextScorer
from torchtex.costs.context.training import Lesson, class_bias, train
from torchtex.costs.context.views import ZOOMS, View
from torchtex.costs.examples import Example
from torchtex.costs.scorer import Setting, enlarged
from torchtex.labelling.cells import label_cells

STEPS, STEPS_A_CLASS = 200, 10
PIXELS_A_STEP, MOST_FURTHER_STEPS = 6000, 600  # longer training suits many labels, and learns few by heart
# From fine detail to large regions. Weak evidence that adds up over an area suits strong smoothing.
SMOOTHINGS = 0.1, 0.5, 2.0
GAIN = 0.02  # of held-out mean IoU, that stronger smoothing must bring: it costs detail that few labels show
SHARP, GENTLE, STRONG = (
    {"stride": 1, "smoothing": 0.0, "patch_share": 0.0},
    {"stride": 2, "smoothing": 3.0, "patch_share": 0.4},
    {"stride": 2, "smoothing": 6.5, "patch_share": 0.85},
)
FLAWLESS = 0.005  # an error at which the pixels alone place every border
HARM = 3  # how many times the errors on collages strong smoothing may make, as new images differ more
FEWEST_COLLAGES, MOST_COLLAGES = 4, 48

Advance = Callable[[], object]


def fit_to_masks(
    scorer: ContextScorer,
    examples: Sequence[Example],
    smoothing: float | None,
    generator: torch.Generator,
    advance: Advance,
) -> Tensor:
    """Returns the held-out confusion. `advance` is called at most `work` times."""
    committee, lessons = teach(scorer, examples, generator, advance)
    return choose_smoothing(scorer, committee, lessons, smoothing, advance)


def teach(
    scorer: ContextScorer, examples: Sequence[Example], generator: torch.Generator, advance: Advance
) -> tuple[Committee, list[Lesson]]:
    """Fit the scorer's bands and network to masks."""
    images = [scorer.vectors(image) for image, _ in examples]
    scorer.bands.fit(images)
    masks, lessons = [mask for _, mask in examples], []
    for image, mask, folds in zip(images, masks, fold_maps(masks, scorer.classes), strict=True):
        bands = scorer.bands(image)
        levels = scorer.levels(bands)
        lessons.append(Lesson(View(levels), scorer.other_views(bands, levels), mask, folds))
    committee, trained = _trained(scorer, lessons, generator, advance, collaged=False)
    install(scorer, committee, class_bias(committee, lessons, trained))
    return committee, lessons


def choose_smoothing(
    scorer: ContextScorer,
    committee: Committee,
    lessons: Sequence[Lesson],
    smoothing: float | None,
    advance: Advance,
) -> Tensor:
    """Set the scorer's smoothing, if none is given, and its temperature. Returns the held-out confusion."""
    settings = [
        scorer.setting._replace(smoothing=weight)
        for weight in (SMOOTHINGS if smoothing is None else [smoothing])
    ]
    trials = held_out_trials(scorer, committee, lessons, settings, advance)
    scores = [float(class_ious(trial.confusion).nanmean()) - GAIN * rank for rank, trial in enumerate(trials)]
    best = max(range(len(scores)), key=scores.__getitem__)
    return _settle(scorer, settings[best], trials[best])


def fit_to_samples(
    scorer: ContextScorer,
    examples: Sequence[Example],
    smoothing: float | None,
    generator: torch.Generator,
    advance: Advance,
) -> Tensor:
    """Each example is one texture. That shows no borders, so the network learns from collages of them."""
    scorer.arrange(FROM_SAMPLES)
    images = [scorer.vectors(image) for image, _ in examples]
    scorer.bands.fit(images)
    samples = [Example(scorer.bands(image), mask) for image, (_, mask) in zip(images, examples, strict=True)]
    change = unevenness(samples)
    assert isinstance(scorer.guess, PatchMixtures)
    scorer.guess.fit(samples, change, generator)
    count = min(FEWEST_COLLAGES + scorer.classes + (len(samples) - scorer.classes) // 4, MOST_COLLAGES)
    lessons = [
        Lesson(View(scorer.levels(bands)), (), mask, folds)
        for bands, mask, folds in collages(samples, count, change, generator)
    ]
    committee, trained = _trained(scorer, lessons, generator, advance, collaged=True)
    install(scorer, committee, -trained.log())  # collages tell nothing of how common a class is

    settings = [scorer.setting._replace(**choice) for choice in (SHARP, GENTLE, STRONG)]  # type: ignore[arg-type]
    if smoothing is not None:
        settings = [
            min(settings, key=lambda near: abs(near.smoothing - smoothing))._replace(smoothing=smoothing)
        ]
    trials = held_out_trials(scorer, committee, lessons[: 1 + scorer.classes // 4], settings, advance)
    best = 0
    if smoothing is None:
        sharp, gentle, strong = (
            float(1 - trial.confusion.trace() / trial.confusion.sum()) for trial in trials
        )
        best = 0 if sharp < min(FLAWLESS, strong) else 2 if strong < HARM * gentle else 1
    return _settle(scorer, settings[best], trials[best])


def work(masks: Sequence[Tensor], classes: int, *, collaged: bool) -> int:
    """About how often a fit advances."""
    return _steps(masks, classes, collaged) + (2 + len(ZOOMS)) * len(masks)


def _steps(masks: Sequence[Tensor], classes: int, collaged: bool) -> int:
    """Collages show the same few samples over again, so their size earns no further steps."""
    labelled = 0 if collaged else sum(int((mask >= 0).count_nonzero()) for mask in masks)
    return steps_from_cold(classes, labelled)


def steps_from_cold(classes: int, labelled_pixels: int = 0) -> int:
    return STEPS + STEPS_A_CLASS * classes + min(labelled_pixels // PIXELS_A_STEP, MOST_FURTHER_STEPS)


def new_committee(scorer: ContextScorer, generator: torch.Generator) -> Committee:
    committee = Committee(sum(map(len, scorer.kinds)), scorer.units, scorer.classes, generator)
    return committee.to(scorer.bands.mean.device)


def held_out_trials(
    scorer: ContextScorer,
    committee: Committee,
    lessons: Sequence[Lesson],
    settings: Sequence[Setting],
    advance: Advance,
) -> list[Trial]:
    """Each setting's results, with every pixel scored by the member that did not learn from it."""
    trials: list[list[Trial]] = [[] for _ in settings]
    for view, _, mask, folds in lessons:
        height, width = mask.shape
        truth, logits = mask.where(folds >= 0, -1), {}
        for setting, results in zip(settings, trials, strict=True):
            stride = setting.stride
            if stride not in logits:
                logits[stride] = held_out_logits(committee, view, folds, stride)
            costs = scorer.costs(logits[stride], view.levels, setting.patch_share)
            labels = label_cells(costs, stride, setting.smoothing, scorer.connectivity, "relaxation")
            costs, labels = enlarged(costs, stride)[..., :height, :width], labels[:, :height, :width]
            results.append(try_out(costs, labels, truth, setting.smoothing))
        advance()
    return list(map(pooled, trials))


def held_out_logits(committee: Committee, view: View, folds: Tensor, stride: int) -> Tensor:
    folds = folds[::stride, ::stride].clamp(min=0).to(view.levels[0].device)
    first, *others = folds.flatten().bincount().nonzero()[:, 0].tolist()
    logits = apply_layers(committee.layers(first), view.levels, stride)
    inside = logits[..., : folds.shape[0], : folds.shape[1]]
    for member in others:
        found = apply_layers(committee.layers(member), view.levels, stride)
        inside.copy_(found[..., : folds.shape[0], : folds.shape[1]].where(folds == member, inside))
    return logits


def _trained(
    scorer: ContextScorer,
    lessons: Sequence[Lesson],
    generator: torch.Generator,
    advance: Advance,
    *,
    collaged: bool,
) -> tuple[Committee, Tensor]:
    committee = new_committee(scorer, generator)
    steps = _steps([lesson.mask for lesson in lessons], scorer.classes, collaged)
    cast = colour_casts(scorer.bands)
    views = 1 if collaged else 1 + len(ZOOMS)
    return committee, train(
        committee, lessons, views, scorer.kinds, cast, steps, generator, advance, collaged
    )


def install(scorer: ContextScorer, committee: Committee, bias: Tensor) -> None:
    committee.output_bias.add_(bias)
    scorer.network.layer0, scorer.network.layer1 = committee.layers()


def _settle(scorer: ContextScorer, setting: Setting, trial: Trial) -> Tensor:
    scorer.setting = setting._replace(temperature=temperature(trial))
    return trial.confusion
