"""The cues of tiles, kept between fits within a bound on memory. None of them depends on a label."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from torchtex.costs.context.pieces import Piece, Pieces
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.context.views import ZOOMS, View

VIEWS = 1 + len(ZOOMS)
LATTICE_POINTS = 4096  # of a tile, which stand for all its pixels
# Of the memory. Each kind has its own, so that labelling many tiles spares what the next stroke needs.
PLAIN_SHARE, OTHERS_SHARE, LATTICE_SHARE = 0.4, 0.45, 0.15

T = TypeVar("T")


class Described(NamedTuple):
    view: View
    known: Tensor  # (H, W): the pixels that are not missing


class Lattice(NamedTuple):
    """The cues at evenly spaced pixels of a tile's core."""

    y: Tensor  # (rows, columns), within the tile and its halo
    x: Tensor
    known: Tensor
    vectors: Tensor  # (rows * columns, D)
    step: int


class KeptCues:
    def __init__(self, scorer: ContextScorer, pieces: Pieces, memory: float, seed: int) -> None:
        self.scorer, self.pieces, self.memory, self.seed = scorer, pieces, memory, seed
        self.forget()

    def forget(self) -> None:
        shares = PLAIN_SHARE, OTHERS_SHARE, LATTICE_SHARE
        self.plain, self.others, self.lattices = (_Cache(self.memory * share) for share in shares)

    def described(self, piece: Piece) -> Described:
        def describe() -> Described:
            bands, known = self._bands(piece)
            return Described(View(self.scorer.levels(bands)), known)

        return self.plain.get(piece, describe)

    def views(self, piece: Piece) -> list[View]:
        """The piece as it is, and then zoomed and relit."""

        def describe() -> list[View]:
            return list(self.scorer.other_views(self._bands(piece)[0], self.described(piece).view.levels))

        return [self.described(piece).view, *self.others.get(piece, describe)]

    def lattice(self, piece: Piece) -> Lattice:
        def sample() -> Lattice:
            (view, known), inner = self.described(piece), piece.tile.inner
            lengths = [span.stop - span.start for span in inner]
            step = math.ceil(math.sqrt(math.prod(lengths) / LATTICE_POINTS))
            rows, columns = (
                torch.arange(span.start + min(step, length) // 2, span.stop, step)
                for span, length in zip(inner, lengths, strict=True)
            )
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            return Lattice(y, x, known[y, x].cpu(), view.vectors_at(y.flatten(), x.flatten()), step)

        return self.lattices.get(piece, sample)

    def _bands(self, piece: Piece) -> tuple[Tensor, Tensor]:
        image, known = self.pieces.prepared(piece)
        return self.scorer.bands(self.scorer.vectors(image)), known[0]


class _Cache:
    """Past `most` bytes, it drops what has lain unused for longest. The newest entry always stays."""

    def __init__(self, most: float) -> None:
        self.most, self.held = most, 0
        self.entries: OrderedDict[Piece, Any] = OrderedDict()

    def get(self, key: Piece, make: Callable[[], T]) -> T:
        if key not in self.entries:
            self.entries[key] = make()
            self.held += _bytes(self.entries[key])
        self.entries.move_to_end(key)
        while self.held > self.most and len(self.entries) > 1:
            self.held -= _bytes(self.entries.popitem(last=False)[1])
        return self.entries[key]


def _bytes(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    return sum(map(_bytes, value)) if isinstance(value, (list, tuple)) else 0
