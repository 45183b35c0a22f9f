"""Fitting and labelling on a thread of their own, where newer work supersedes older."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import checked_device
from torchtex._tiles import Box
from torchtex.fitting import fit
from torchtex.painting.pictures import Picture
from torchtex.painting.project import Project
from torchtex.segmenter import Segmenter
from torchtex.trainer import Trainer

UNSURE = 0.9, 0.75, 0.6  # a pixel is one shade darker for each of these that its probability is below
NEARBY_PIXELS = 1 << 22  # of other slices, that are labelled ahead of being looked at

NO_STROKES = "Choose a class, and paint a stroke on the image."
ONE_CLASS = "Only one class is painted. Choose another, and paint some of that too."


class Superseded(Exception):
    """What was being worked out is no longer wanted."""


class TooFewStrokes(ValueError):
    """There is nothing to tell apart."""


class Overlay:
    """The labels of one picture, and how unsure they are. `fresh` are the tiles that `model` has done."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.labels, self.unsure = np.zeros(picture.shape, np.uint8), np.zeros(picture.shape, np.uint8)
        self.model: Segmenter | None = None
        self.fresh: dict[int, np.ndarray] = {}  # each one's count of every value

    def take(self, number: int, box: Box, labels: Tensor, probabilities: Tensor) -> None:
        shape, labels = self.labels[box].shape, labels.clamp(min=0).byte().cpu()
        best = probabilities.reshape(-1, *shape).amax(0).cpu().numpy()
        self.labels[box] = labels.numpy().reshape(shape)
        self.unsure[box] = sum((best < limit).view(np.uint8) for limit in UNSURE) * (self.labels[box] > 0)
        self.fresh[number] = labels.flatten().bincount(minlength=256).numpy()


class Progress(NamedTuple):
    """What the labeller tells the window. Any part may be left out."""

    message: str = ""
    model: Segmenter | None = None
    changed: tuple[Overlay, Box] | None = None
    shares: dict[int, float] | None = None


class Labeller:
    """Its methods return at once. `report` and `fail` are called on its own thread."""

    def __init__(self, report: Callable[[Progress], object], fail: Callable[[Exception], object]) -> None:
        self.report, self.fail, self.device = report, fail, checked_device(None, "device")
        self._thread = ThreadPoolExecutor(1, "torchtex labeller")
        self._edits = self._turns = self._followed_edits = 0
        self._trainer: tuple[Any, Trainer] | None = None
        self._of_volumes: tuple[Segmenter, Segmenter] | None = None  # a model of slices, and what replaces it
        self._last: Future[None] | None = None

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def follow(self, project: Project, overlay: Overlay, view: Box, edited: bool) -> None:
        """Bring the overlay up to date, from the `view` outwards. Only an edit stops a fit under way."""
        self._edits += edited
        self.submit(self._follow, project, overlay, view, self._edits, self._turns + 1)

    def submit(self, task: Callable[..., object], *arguments: Any) -> None:
        """Labelling gives way to it. Unlike that, it is never dropped."""

        def attempt() -> None:
            try:
                task(*arguments)
            except Superseded:
                pass
            except Exception as error:  # the window must outlive any failure, as it holds the strokes
                self.fail(error)

        self._turns += 1
        self._last = self._thread.submit(attempt)

    def stop(self) -> None:
        self._edits += 1
        self._turns += 1

    def trainer(self, project: Project) -> Trainer:
        """Like the methods below, it is for tasks."""
        pictures = list(project.pictures)
        key = project.recipe, [picture.version for picture in pictures]
        if self._trainer is None or self._trainer[0] != key:
            self._trainer = None  # so that two are never in memory
            self.report(Progress("Describing the images… You can paint meanwhile."))
            images: list[Any] = [picture.pixels for picture in pictures]
            self._trainer = key, Trainer(images, project.recipe, device=self.device)
        return self._trainer[1]

    def model(self, project: Project, on_step: Callable[[], object] = lambda: None) -> Segmenter:
        """The one for the strokes as they are."""
        if not project.has_strokes():
            raise TooFewStrokes(NO_STROKES)
        trainer = self.trainer(project)
        masks = [picture.strokes for picture in project.pictures[: len(trainer)]]
        model = trainer.update(masks, ignore=0, on_step=on_step)
        if model.classes < 2:
            raise TooFewStrokes(ONE_CLASS)
        return self._of_volumes[1] if self._of_volumes and self._of_volumes[0] is model else model

    def fit_volumes(self, project: Project, spacing: Sequence[float], unit: str) -> None:
        """A model that also sees neighbouring slices. It serves until the strokes change."""
        self.model(project)
        of_slices = self.trainer(project).model
        self.report(Progress("Fitting a volume model…"))
        painted = [picture for picture in project.pictures if picture.digest()]
        volumes, masks = map(self._whole, painted), [_as_stack(one, one.strokes) for one in painted]
        model = fit(volumes, masks, recipe=project.recipe, ignore=0, spacing=spacing, progress=False)
        model.unit = unit  # type: ignore[assignment]
        self._of_volumes = of_slices, model

    def _follow(self, project: Project, overlay: Overlay, view: Box, edits: int, turn: int) -> None:
        _check(turn == self._turns and overlay.picture in project.pictures)
        index, whole = (
            project.pictures.index(overlay.picture),
            tuple(slice(0, n) for n in overlay.labels.shape),
        )
        if edits != self._followed_edits:
            self._followed_edits = edits
            self.report(Progress("Fitting…"))
        try:
            model = self.model(project, lambda: _check(edits == self._edits))
        except TooFewStrokes as lack:
            if overlay.model:
                overlay.model, overlay.labels[:], overlay.unsure[:] = None, 0, 0
                self.report(Progress(changed=(overlay, whole)))
            trainer = self.trainer(project)
            self.report(Progress(str(lack), trainer.model if str(lack) == ONE_CLASS else None, shares={}))
            trainer.describe(index, _in_order(trainer.tiles(index), view)[0][1])
            return
        assert self._trainer
        trainer = self._trainer[1]
        if overlay.model is not model:
            overlay.model, overlay.fresh = model, {}
        tiles = _in_order(trainer.tiles(index), view) if model is trainer.model else [(0, whole)]
        if due := [(number, box) for number, box in tiles if number not in overlay.fresh]:
            self.report(Progress("Labelling…", model))
        for number, box in due:
            _check(turn == self._turns)
            if model is trainer.model:
                labels, probabilities = trainer.labels(index, box), trainer.probabilities(index, box)
            else:
                labels, probabilities, _ = model.predict(self._whole(overlay.picture)[None])
            overlay.take(number, box, labels, probabilities)
            self.report(Progress(changed=(overlay, box)))
        shown = [number for number, box in tiles if len(box) == 2 or _gap(box[0], view[0]) == 0]
        counts = np.sum([overlay.fresh[number] for number in shown], 0)
        shares = {value: counts[value] / max(counts[1:].sum(), 1) for value in model.values.tolist()}
        self.report(Progress(model=model, shares=shares))
        if model is trainer.model and turn == self._turns:
            trainer.describe(index, tiles[0][1])

    def _whole(self, picture: Picture) -> Tensor:
        """`(C, D, H, W)`."""
        window = tuple(slice(0, side) for side in picture.shape[-2:])
        pages = [picture.pixels[..., *page, *window] for page in np.ndindex(picture.shape[:-2])]
        return torch.from_numpy(np.stack(pages, 1)).to(self.device)


def _check(wanted: bool) -> None:
    if not wanted:
        raise Superseded


def _as_stack(picture: Picture, strokes: Any) -> np.ndarray:
    return strokes.reshape(-1, *picture.shape[-2:]).copy()


def _in_order(tiles: Sequence[Box], view: Box) -> list[tuple[int, Box]]:
    """With their numbers: those in view, the rest of the slices in view, and some slices around."""

    def distance(tile: tuple[int, Box]) -> tuple[float, ...]:
        *slices, down, across = map(_gap, tile[1], view)
        middles = ([span.start + span.stop for span in box[-2:]] for box in (tile[1], view))
        return sum(slices), math.hypot(down, across), math.dist(*middles)

    ordered, spare = [], NEARBY_PIXELS
    for number, box in sorted(enumerate(tiles), key=distance):
        if len(box) == 3 and _gap(box[0], view[0]):
            spare -= math.prod(span.stop - span.start for span in box)
        if spare >= 0:
            ordered.append((number, box))
    return ordered


def _gap(first: slice, second: slice) -> int:
    """0 if they overlap, and 1 if they only touch."""
    return max(first.start - second.stop + 1, second.start - first.stop + 1, 0)
