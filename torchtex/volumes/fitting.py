"""Fitting a volume model: first to the labelled slices alone, then to them among their neighbours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchtex._tiles import even_side, tiles
from torchtex.costs.calibration import Trial, class_ious, pooled, temperature, try_out
from torchtex.costs.context.committee import Committee
from torchtex.costs.context.fitting import GAIN, Advance, held_out_logits, steps_from_cold, teach
from torchtex.costs.context.folds import FOLDS
from torchtex.costs.context.noise import colour_casts
from torchtex.costs.context.training import Lesson, class_bias, train
from torchtex.costs.context.views import ZOOMS, View, other_views
from torchtex.costs.examples import Crop, Example, chosen_crops
from torchtex.cues.cues import whole_cells
from torchtex.cues.depth import widened, within
from torchtex.cues.source import Levels
from torchtex.features.missing import fill_missing
from torchtex.features.pyramid import halve
from torchtex.labelling.relaxation import relax
from torchtex.volumes.brightness import Curves, corrected
from torchtex.volumes.scorer import guess_maps, guessed_for
from torchtex.volumes.segmenter import VolumeSegmenter

SMOOTHINGS = 0.5, 2.0  # a speck on any one slice is an object, so a volume is never left unsmoothed
WINDOWS, WINDOW = 48, 256  # that show what is familiar, and their longest side
LONGER = 2  # times the steps of the first network, that the second takes


class Slab(NamedTuple):
    """A labelled crop of a slice, among the slices around it."""

    voxels: Tensor  # (C, d, h, w), as they were given
    curves: Curves
    labelled: slice  # one slice of the d
    mask: Tensor  # (h, w)

    def slices(self, fill: Tensor, wanted: slice = slice(None)) -> Tensor:
        return fill_missing(corrected(self.voxels[:, wanted], self.curves).transpose(0, 1), fill)


def sample_slices(volumes: Sequence[Tensor], curves: Sequence[Curves]) -> list[Tensor]:
    """Windows `(1, C, h, w)` from all over the volumes, labelled there or not."""
    windows = [
        (volume[:, *tile.core], own)
        for volume, own in zip(volumes, curves, strict=True)
        for tile in tiles(volume.shape[1:], [1, *(even_side(side, WINDOW) for side in volume.shape[2:])])
    ]
    chosen = torch.linspace(0, len(windows) - 1, min(WINDOWS, len(windows))).round().long().tolist()
    return [corrected(*windows[index]).transpose(0, 1) for index in chosen]


def labelled_slabs(
    model: VolumeSegmenter,
    volumes: Sequence[Tensor],
    curves: Sequence[Curves],
    masks: Sequence[Tensor],
    margin: int,
    pixels: int,
    generator: torch.Generator,
) -> list[Slab]:
    """Crops of about `pixels` in all, with `margin` pixels around their labels."""
    places = [
        (index, z)
        for index, mask in enumerate(masks)
        for z in (mask.amax((1, 2)) >= 0).nonzero()[:, 0].tolist()
    ]
    crops = chosen_crops([masks[index][z] for index, z in places], model.classes, margin, pixels, generator)
    slabs = []
    for crop in _dealt(crops):
        index, z = places[crop.image]
        around = widened(own := slice(z, z + 1), model.depth_scorer.radius, len(masks[index]))
        slabs.append(
            Slab(volumes[index][:, around, *crop.box], curves[index], within(own, around), crop.mask)
        )
    return slabs


def fit_to_slabs(
    model: VolumeSegmenter,
    slabs: Sequence[Slab],
    smoothing: float | None,
    generator: torch.Generator,
    advance: Advance,
) -> Tensor:
    """Returns the held-out confusion. `advance` is called at most `volume_work` times."""
    planes, scorer = model.scorer, model.depth_scorer
    examples = [Example(slab.slices(model.fill, slab.labelled), slab.mask) for slab in slabs]
    first, lessons = teach(planes, examples, generator, advance)

    def describe(stacked: Tensor) -> Levels:
        return scorer.levels(planes, scorer.unstacked(planes, whole_cells(stacked)))

    for index, (slab, (_, _, mask, folds)) in enumerate(zip(slabs, lessons, strict=True)):
        stacked = _held_out_surroundings(model, first, slab, folds)
        lessons[index] = Lesson(View(describe(stacked)), other_views(describe, stacked), mask, folds)
        advance()
    second = Committee(sum(map(len, scorer.kinds)), planes.units, model.classes, generator).to(
        model.fill.device
    )
    steps, cast = LONGER * steps_from_cold(model.classes), colour_casts(planes.bands)
    trained = train(second, lessons, 1 + len(ZOOMS), scorer.kinds, cast, steps, generator, advance)
    second.output_bias.add_(class_bias(second, lessons, trained))
    scorer.network.layer0, scorer.network.layer1 = second.layers()

    weights = SMOOTHINGS if smoothing is None else (smoothing,)
    trials = [
        *map(pooled, zip(*(_trials(model, second, lesson, weights) for lesson in lessons), strict=True))
    ]
    scores = [float(class_ious(trial.confusion).nanmean()) - GAIN * rank for rank, trial in enumerate(trials)]
    best = max(range(len(scores)), key=scores.__getitem__)
    planes.setting = planes.setting._replace(smoothing=weights[best], temperature=temperature(trials[best]))
    return trials[best].confusion


def volume_work(slabs: int, classes: int) -> int:
    return (1 + LONGER) * steps_from_cold(classes) + (3 + 2 * len(ZOOMS)) * slabs


def _dealt(crops: Sequence[Crop]) -> list[Crop]:
    """Folds take crops in turn. In this order each gets a run of them, as neighbouring slices are alike."""
    turns = sorted(range(len(crops)), key=lambda turn: turn % FOLDS)
    return [crop for _, crop in sorted(zip(turns, crops, strict=True), key=lambda pair: pair[0])]


def _held_out_surroundings(model: VolumeSegmenter, first: Committee, slab: Slab, folds: Tensor) -> Tensor:
    """Guessed by members that never saw these labels, or the second network would trust the guess blindly."""
    scorer, bands = model.depth_scorer, model.bands_of(slab.slices(model.fill))
    guessed = guessed_for(slab.labelled, len(bands))
    logits = [
        held_out_logits(first, View(model.scorer.levels(one)), folds, 2) for one in bands[guessed].split(1)
    ]
    halves, guess = halve(bands[:, : scorer.deep_bands]), guess_maps(torch.cat(logits))
    return scorer.surroundings(bands, halves, slab.labelled, guess, guessed).stacked()


def _trials(
    model: VolumeSegmenter, second: Committee, lesson: Lesson, weights: Sequence[float]
) -> Iterator[Trial]:
    view, _, mask, folds = lesson
    costs = model.scorer.costs(held_out_logits(second, view, folds, 1), view.levels, 0)
    costs = costs[..., : mask.shape[0], : mask.shape[1]]
    for weight in weights:
        yield try_out(costs, relax(costs, weight), mask.where(folds >= 0, -1), weight)
