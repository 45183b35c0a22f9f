"""Reading masks as strokes, and telling what has changed since they were last read."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtex._arrays import Array
from torchtex._preparation import has_flat_class
from torchtex.costs.context.kept import KeptCues
from torchtex.costs.context.pieces import Piece
from torchtex.costs.context.strokes import Strokes


class Painted(NamedTuple):
    """What a mask holds on one piece, whether or not the image has pixels there."""

    places: Tensor
    values: Tensor
    flat: bool = False  # whether one of its classes could be taken for a data bar


class MaskReader:
    def __init__(self, kept: KeptCues) -> None:
        self.kept = kept
        self._found: dict[Piece, tuple[Painted, Strokes | None]] = {}

    def read(
        self, masks: Sequence[Array | None], blank: int, on_step: Callable[[], object]
    ) -> dict[Piece, Strokes]:
        """The strokes of the pieces that have any. Where nothing has changed, they are the same object."""
        every = ((piece, _painted(piece, core, blank)) for piece, core in self.kept.pieces.masks(masks))
        painted = {piece: self._studied(piece, now) for piece, now in every if len(now.places)}
        self._skip_bars(not any(own.flat for own in painted.values()))
        found = {}
        for piece, now in painted.items():
            before, strokes = self._found.get(piece, (None, None))
            if now is not before:
                on_step()
                known = self.kept.described(piece).known.flatten()[now.places].cpu()
                places, values = now.places[known], now.values[known]
                strokes = Strokes(piece, places, values, strokes) if len(places) else None
            found[piece] = now, strokes
        self._found = found
        return {piece: strokes for piece, (_, strokes) in found.items() if strokes}

    def _studied(self, piece: Piece, now: Painted) -> Painted:
        before, _ = self._found.get(piece, (None, None))
        if before and now.places.equal(before.places) and now.values.equal(before.values):
            return before
        classes, ranks = now.values.unique(return_inverse=True)
        mask = torch.full(piece.size, -1, dtype=torch.int32).put_(now.places, ranks.int())
        return now._replace(flat=has_flat_class([self.kept.pieces.pixels(piece)], [mask], len(classes)))

    def _skip_bars(self, wanted: bool) -> None:
        """This alone, of all that goes into the cues, depends on the labels."""
        pieces = self.kept.pieces
        if wanted != pieces.skips_bars and any(rows.any() for rows in pieces.bars.values()):
            self.kept.forget()
            self._found = {}
        pieces.skips_bars = wanted


def only_added(
    earlier: Mapping[Piece, Strokes],
    earlier_folds: Sequence[Tensor],
    strokes: Mapping[Piece, Strokes],
    folds: Sequence[Tensor],
) -> bool:
    """Whether every pixel that was learnt from still has its label, and is kept from the same member."""
    now = dict(zip(strokes, folds, strict=True))
    for (piece, own), before in zip(earlier.items(), earlier_folds, strict=True):
        at = strokes[piece].find(own) if piece in strokes else None
        if at is None or not now[piece][at].equal(before):
            return False
    return True


def _painted(piece: Piece, core: np.ndarray, blank: int) -> Painted:
    """From the piece's own part of a mask, in which `blank` and -1 are unlabelled."""
    y, x = np.divmod(np.flatnonzero(core != blank), core.shape[1])
    (rows, columns), values = piece.tile.inner, core[y, x].astype(np.int64)
    places = (y + rows.start) * piece.size[1] + x + columns.start
    labelled = (values != -1) & (values != blank)  # a window may have erased some meanwhile
    return Painted(torch.from_numpy(places[labelled]), torch.from_numpy(values[labelled]))
