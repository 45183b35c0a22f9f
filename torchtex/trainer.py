"""Fitting again and again to the same images, as their strokes change."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchtex._arrays import Array
from torchtex._checks import check_integer, check_positive
from torchtex._precision import single_precision
from torchtex._threads import sharing_cores
from torchtex._tiles import Box
from torchtex.costs.calibration import summary
from torchtex.costs.context.changes import MaskReader, only_added
from torchtex.costs.context.committee import Committee
from torchtex.costs.context.doubt import POINTS, candidates, worth
from torchtex.costs.context.fitting import choose_smoothing, install, new_committee, steps_from_cold
from torchtex.costs.context.folds import fold_maps
from torchtex.costs.context.kept import VIEWS, KeptCues
from torchtex.costs.context.noise import colour_casts, independent_cells
from torchtex.costs.context.pieces import Piece, Pieces, part_within
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.context.strokes import Strokes, draw, unlabelled_points
from torchtex.costs.context.training import Drawn, Lesson, bias_for, train_on, wanted_vectors
from torchtex.costs.scale import scale_of
from torchtex.fitting import TRAINING_FLOATS, listed, stated_smoothing
from torchtex.recipes import Recipe, find_recipe
from torchtex.segmenter import MOST_CLASSES, Segmenter

WARM_STEPS = 60  # at least. An update that adds much takes that share of the steps from cold
REVIEW_GROWTH = 1.5  # the smoothing and the temperature are chosen again once the strokes have grown so much
REVIEWED_PIXELS = 1 << 21  # that they are chosen on


class Fit(NamedTuple):
    """What an update leaves for the next. Nothing in it is changed, so a stopped update leaves no trace."""

    model: Segmenter
    committee: Committee  # before the classes were weighed
    bias: Tensor
    taught: Tensor  # the cues at some pixels of the strokes
    strokes: dict[Piece, Strokes]
    folds: list[Tensor]
    reviewed: int  # how many pixels were labelled when the smoothing was chosen


@contextmanager
def _computing() -> Iterator[None]:
    autocast = torch.autocast("cuda" if torch.is_autocast_enabled("cuda") else "cpu", enabled=False)
    with single_precision(), torch.inference_mode(False), torch.no_grad(), autocast:
        yield


class Trainer:
    """Describes `(C, H, W)` images or `(C, D, H, W)` stacks once, and fits a model whenever the masks change.

    The images are not copied, and may be any arrays that can be sliced, such as Zarr's. Their cues take at
    most `memory` bytes on `device`, which is by default the images' own. The rest are made again at need.
    """

    @_computing()
    def __init__(
        self,
        images: Iterable[Array],
        recipe: str | Recipe = "default",
        *,
        seed: int = 0,
        smoothing: float | None = None,
        memory: float = 2e9,
        device: str | torch.device | None = None,
    ) -> None:
        self.recipe, self.seed = find_recipe(recipe), seed
        check_integer(seed, "seed", 0, 2**63 - 1)
        check_positive(memory, "memory")
        if self.recipe.score != "context":
            raise ValueError(f"recipe must have the score 'context', got {self.recipe.score!r}; fit takes it")
        self.smoothing = stated_smoothing(smoothing, self.recipe)
        self._pieces = pieces = Pieces(listed(images, "images"), self.recipe, TRAINING_FLOATS, device)
        self.device = pieces.device
        scorer = ContextScorer(self.recipe, pieces.channels, 1).to(self.device)
        scorer.bands.fit([scorer.vectors(pieces.prepared(piece)[0]) for piece in pieces.sample])
        self._kept = KeptCues(scorer, pieces, memory, seed)
        self._reader = MaskReader(self._kept)
        self._fit: Fit | None = None
        self._latest: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self._pieces.images)

    @property
    def model(self) -> Segmenter:
        """What the last `update` returned."""
        return self._fitted().model

    @sharing_cores()
    @_computing()
    def update(
        self,
        masks: Iterable[Array | None],
        *,
        ignore: int | None = None,
        on_step: Callable[[], object] = lambda: None,
    ) -> Segmenter:
        """A new model, from a mask or None for each image. -1 and `ignore` mark unlabelled pixels.

        It goes on from the last weights, unless something that they learnt from was erased or painted over.
        `on_step` is called often, and may raise an exception to stop it. The last fit then stays.
        """
        if ignore is not None:
            check_integer(ignore, "ignore", -(2**63))
        strokes = self._reader.read(listed(masks, "masks"), -1 if ignore is None else ignore, on_step)
        last = self._fit if self._fit and self.model.skips_bars == self._pieces.skips_bars else None
        if last and list(strokes.values()) == list(last.strokes.values()):
            return last.model
        values = _classes(strokes.values())
        labels = [own.labels(values) for own in strokes.values()]
        folds = fold_maps(labels, len(values), [own.blocks for own in strokes.values()])
        counts = torch.cat(labels).bincount(minlength=len(values))
        total, generator = int(counts.sum()), torch.Generator().manual_seed(self.seed)

        model, steps = self._new_model(values, strokes, last), steps_from_cold(len(values), total)
        scorer, wanted, reviewed = _scorer(model), wanted_vectors(counts, steps), 0
        same_classes = last and last.model.values.cpu().equal(values)
        if last and same_classes and only_added(last.strokes, last.folds, strokes, folds):
            committee, scorer.setting = copy.deepcopy(last.committee), last.model.scorer.setting
            added = 1 - sum(map(len, last.folds)) / total
            steps, reviewed = max(WARM_STEPS, round(steps * added)), last.reviewed
            generator.manual_seed((self.seed + total) % 2**63)
        else:
            committee = new_committee(scorer, generator)
        drawn, plain = draw(list(strokes.values()), labels, folds, wanted / counts / VIEWS, self._kept)
        cells = independent_cells([own.touched(values, len(scorer.kinds)) for own in strokes.values()])
        cast = colour_casts(scorer.bands)
        trained = train_on(committee, drawn, wanted, cells, scorer.kinds, cast, steps, generator, on_step)

        weighed, bias = copy.deepcopy(committee), self._bias(committee, strokes, counts, trained)
        install(scorer, weighed, bias)
        model.validation = summary(_held_out_confusion(weighed, drawn, plain, counts))
        if total >= REVIEW_GROWTH * reviewed:
            lessons = self._lessons(list(strokes.values()), labels, folds)
            choose_smoothing(scorer, weighed, lessons, self.smoothing, on_step)
            reviewed = total
        rows = plain.nonzero()[:, 0]
        taught = drawn.vectors[rows[:: 1 + len(rows) // POINTS]]
        self._fit = Fit(model, committee, bias, taught, strokes, folds, reviewed)
        return model

    def labels(self, index: int, box: Box | None = None) -> Tensor:
        """The model's labels `(H, W)` or `(D, H, W)` for an image, or a `box` of slices along those axes."""

        def labels(costs: Tensor, indices: Tensor, known: Tensor) -> Tensor:
            return self.model.values.take(indices[0]).masked_fill_(~known, -1)

        return self._assemble(index, box, labels)

    def probabilities(self, index: int, box: Box | None = None) -> Tensor:
        """Like `labels`, with a first axis for the classes."""
        return self._assemble(
            index, box, lambda costs, at, known: self.model.weigh(costs, at, known[None])[0]
        )

    def tiles(self, index: int) -> list[Box]:
        """The boxes that an image is worked on in. Asking for one at a time repeats no work."""
        return [piece.box for piece in self._pieces.within(index, None)[0]]

    @_computing()
    def describe(self, index: int, box: Box | None = None) -> None:
        """Do now what the first stroke on this part of an image would wait for."""
        for piece in self._pieces.within(index, box)[0]:
            self._kept.views(piece)
            self._kept.lattice(piece)

    @_computing()
    def suggest(self) -> tuple[int, tuple[int, ...]]:
        """The image and the pixel where a stroke would help most, of whichever class lies there."""
        fit = self._fitted()
        if fit.model.classes < 2:
            raise ValueError("the masks must hold two classes, before the model can doubt which is where")
        places, vectors = candidates(self._kept, fit.strokes)
        if not places:
            raise ValueError("there is nowhere left to paint")
        return places[int(worth(vectors, fit.committee(vectors).mean(0) + fit.bias, fit.taught).argmax())]

    def _fitted(self) -> Fit:
        if self._fit is None:
            raise ValueError("there is no model: call update with some strokes first")
        return self._fit

    def _new_model(self, values: Tensor, strokes: Mapping[Piece, Strokes], last: Fit | None) -> Segmenter:
        """One that lacks only its network. It is familiar with the pieces that have strokes."""
        pieces = self._pieces
        model = Segmenter(self.recipe, pieces.channels, len(values)).to(self.device)
        model.values, model.fill = values.to(self.device), pieces.fill.clone()
        model.skips_bars = pieces.skips_bars
        _scorer(model).bands.load_state_dict(self._kept.scorer.bands.state_dict())
        if last and last.strokes.keys() == strokes.keys():
            model.familiarity, model.scale = copy.deepcopy(last.model.familiarity), last.model.scale
        else:
            images = [pieces.prepared(piece)[0] for piece in pieces.spread(list(strokes))]
            model.familiarity.fit(images, torch.Generator().manual_seed(self.seed))
            model.scale = scale_of(images)
        return model

    def _bias(
        self, committee: Committee, strokes: Mapping[Piece, Strokes], counts: Tensor, trained: Tensor
    ) -> Tensor:
        logits, total = [], 0
        for piece in (pieces := self._pieces.spread(list(strokes))):
            _, _, known, vectors, step = self._kept.lattice(piece)
            logits.append(committee(vectors).mean(0)[unlabelled_points(piece, strokes, self._kept)])
            total += step**2 * int(known.sum()) * len(strokes) // len(pieces)
        unlabelled, total = torch.cat(logits), max(total, int(counts.sum()))
        pixels_each = (total - int(counts.sum())) / max(len(unlabelled), 1)
        return bias_for(unlabelled, pixels_each, counts, total, trained)

    def _lessons(
        self, strokes: Sequence[Strokes], labels: Sequence[Tensor], folds: Sequence[Tensor]
    ) -> list[Lesson]:
        """Whole pieces to try the smoothing on: those with the most strokes."""
        order = sorted(range(len(strokes)), key=lambda number: -len(labels[number]))
        sizes = accumulate(math.prod(strokes[number].piece.size) for number in order)
        count = max(sum(pixels <= REVIEWED_PIXELS for pixels in sizes), 1)
        return [strokes[number].lesson(labels[number], folds[number], self._kept) for number in order[:count]]

    @_computing()
    def _assemble(self, index: int, box: Box | None, result: Callable[..., Tensor]) -> Tensor:
        (pieces, box), whole = self._pieces.within(index, box), None
        for piece in pieces:
            part = result(*self._labelled(piece))[..., *[None] * len(piece.page), *piece.tile.inner]
            if piece.box == box:
                return part
            if whole is None:
                whole = part.new_empty(*part.shape[: -len(box)], *(span.stop - span.start for span in box))
            there: Any = ..., *map(part_within, piece.box, box)
            here: Any = ..., *map(part_within, box, piece.box)
            whole[there] = part[here]
        assert whole is not None
        return whole

    def _labelled(self, piece: Piece) -> tuple[Any, ...]:
        """The costs, class indices and known pixels. Those of the latest piece are kept."""
        model = self.model
        if self._latest[:2] != (piece, model):
            view, known = self._kept.described(piece)
            scorer = _scorer(model)
            costs = scorer.costs(scorer.network(view.levels, 1), view.levels, 0)
            costs = costs[..., : known.shape[0], : known.shape[1]]
            image = self._pieces.prepared(piece)[0] if self.recipe.refine else known[None, None]
            self._latest = piece, model, costs, model.label(costs, image), known
        return self._latest[2:]


def _scorer(model: Segmenter) -> ContextScorer:
    assert isinstance(model.scorer, ContextScorer)
    return model.scorer


def _classes(strokes: Iterable[Strokes]) -> Tensor:
    if not (classes := [own.classes for own in strokes]):
        raise ValueError("masks must label some pixels that are not missing, but every one is -1")
    if len(values := torch.cat(classes).unique()) > MOST_CLASSES:
        raise ValueError(f"masks must hold at most {MOST_CLASSES} classes, got {len(values)} values")
    return values


def _held_out_confusion(committee: Committee, drawn: Drawn, plain: Tensor, counts: Tensor) -> Tensor:
    """Of single pixels, each labelled by the member that never saw it, in the proportions of all strokes."""
    rows, classes = (plain & (drawn.folds >= 0)).nonzero()[:, 0], len(counts)
    logits = committee(drawn.vectors[rows]).cpu()[drawn.folds[rows], torch.arange(len(rows))]
    confusion = (drawn.labels[rows] * classes + logits.argmax(1)).bincount(minlength=classes**2)
    tried = drawn.labels[plain].bincount(minlength=classes).clamp(min=1)
    return confusion.view(classes, classes) * (counts / tried)[:, None]
