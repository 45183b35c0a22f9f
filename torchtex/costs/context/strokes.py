"""Strokes as lists of pixels, so that a fit's time follows what was painted and not the images' size."""

from collections.abc import Mapping, Sequence
from functools import cache

import torch
from torch import Tensor

from torchtex.costs.context.folds import block_folds
from torchtex.costs.context.kept import VIEWS, KeptCues
from torchtex.costs.context.noise import touched_cells
from torchtex.costs.context.pieces import Piece
from torchtex.costs.context.training import Drawn, Lesson
from torchtex.costs.scorer import GRID

LOTS = 251  # the side of a table of random numbers that tiles every image. It is prime, to miss patterns


class Strokes:
    """The labelled pixels of one piece, row by row, and what was worked out for them.

    The same pixels are drawn for training as long as they are wanted, so few cues are looked up for a stroke.
    """

    def __init__(self, piece: Piece, places: Tensor, values: Tensor, earlier: "Strokes | None") -> None:
        """`places` count through the piece and its halo."""
        self.piece, self.places, self.values = piece, places, values
        self.y, self.x = places // piece.size[1], places % piece.size[1]
        self.blocks = block_folds(*piece.size)[self.y, self.x]
        self.classes, self.ranks, self.counts = values.unique(return_inverse=True, return_counts=True)
        self._drawn: tuple[Tensor, Tensor] | None = earlier._drawn if earlier else None
        self._touched: Tensor | None = None

    def find(self, earlier: "Strokes") -> Tensor | None:
        """Where the `earlier` pixels are among these, or None if any was erased or painted over."""
        at, found = _look_up(self.places, earlier.places)
        return at if found.all() and self.values[at].equal(earlier.values) else None

    def labels(self, values: Tensor) -> Tensor:
        """Each pixel's index into the `values` of all classes."""
        return torch.searchsorted(values, self.classes)[self.ranks]

    def lesson(self, labels: Tensor, folds: Tensor, kept: KeptCues) -> Lesson:
        """The whole piece, as held-out trials take it."""
        around = block_folds(*self.piece.size)
        if len(folds[folds >= 0].unique()) <= 1:  # it is held out as one, and not by blocks
            around.fill_(max(int(folds.max()), 0))
        mask = torch.full(self.piece.size, -1, dtype=torch.int16).put_(self.places, labels.short())
        return Lesson(kept.described(self.piece).view, (), mask, around.put_(self.places, folds))

    def touched(self, values: Tensor, levels: int) -> Tensor:
        """`touched_cells`, for all `values`."""
        if self._touched is None:
            y, x = (places - places.min() // GRID * GRID for places in (self.y, self.x))
            mask = torch.full((int(y.max()) + 1, int(x.max()) + 1), -1, dtype=torch.int16)
            self._touched = touched_cells(
                mask.index_put_((y, x), self.ranks.short()), len(self.classes), levels
            )
        columns = torch.searchsorted(values, self.classes)
        return torch.zeros(levels, len(values)).index_copy_(1, columns, self._touched)

    def draw(self, chances: Tensor, kept: KeptCues) -> tuple[Tensor, Tensor, Tensor]:
        """The views, pixels and vectors that are drawn, where each pixel has its chance in each view."""
        views, pixels = (_lots(kept.seed)[:, self.y % LOTS, self.x % LOTS] < chances).nonzero().T
        keys = views << 32 | self.places[pixels]
        if self._drawn is None or not len(self._drawn[0]):
            depth = sum(map(len, kept.scorer.kinds))
            vectors, found = kept.scorer.bands.mean.new_empty(len(keys), depth), torch.zeros(len(keys)).bool()
        elif self._drawn[0].equal(keys):
            return views, pixels, self._drawn[1]
        else:
            at, found = _look_up(self._drawn[0], keys)
            vectors = self._drawn[1].index_select(0, at.to(self._drawn[1].device))
        for number, view in enumerate([] if found.all() else kept.views(self.piece)):
            if len(rows := (~found & (views == number)).nonzero()[:, 0]):
                vectors[rows] = view.vectors_at(self.y[pixels[rows]], self.x[pixels[rows]])
        self._drawn = keys, vectors
        return views, pixels, vectors


def unlabelled_points(piece: Piece, strokes: Mapping[Piece, Strokes], kept: KeptCues) -> Tensor:
    """For each point of a piece's lattice, whether it has a pixel and no stroke."""
    y, x, known, *_ = kept.lattice(piece)
    if piece in strokes:
        known = known & ~torch.isin(y * piece.size[1] + x, strokes[piece].places)
    return known.flatten()


def draw(
    strokes: Sequence[Strokes],
    labels: Sequence[Tensor],
    folds: Sequence[Tensor],
    chances: Tensor,
    kept: KeptCues,
) -> tuple[Drawn, Tensor]:
    """Vectors, each class's with its chance in each view; and which of them show an image as it is."""
    vectors, about = [], []
    for number, (own, classes, parts) in enumerate(zip(strokes, labels, folds, strict=True)):
        views, pixels, found = own.draw(chances[classes], kept)
        vectors.append(found)
        about.append(torch.stack([classes[pixels], parts[pixels], torch.full_like(pixels, number), views]))
    *described, views = torch.cat(about, 1)
    return Drawn(torch.cat(vectors) if len(vectors) > 1 else vectors[0], *described), views == 0


@cache
def _lots(seed: int) -> Tensor:
    return torch.rand(VIEWS, LOTS, LOTS, generator=torch.Generator().manual_seed(seed))


def _look_up(ordered: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    at = torch.searchsorted(ordered, keys).clamp_(max=len(ordered) - 1)
    return at, ordered[at] == keys
