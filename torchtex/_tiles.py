"""Dividing an image or a volume into tiles, each with a halo of its surroundings."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

Box = tuple[slice, ...]


class Tile(NamedTuple):
    core: Box  # its own part of the whole
    padded: Box  # the core and its halo, which stops at the edge of the whole
    inner: Box  # where the core lies within `padded`


def tiles(shape: Sequence[int], sides: Sequence[int], halo: int | Sequence[int] = 0) -> Iterator[Tile]:
    """Tiles of these `sides` that cover `shape`, row by row. The last along each axis may be shorter."""
    halos = [halo] * len(shape) if isinstance(halo, int) else halo
    for spans in product(*map(_spans, shape, sides, halos)):
        yield Tile(*zip(*spans, strict=True))


def even_side(length: int, longest: int, grid: int = 1) -> int:
    """The multiple of `grid` that divides `length` most evenly into parts of about `longest` at most."""
    return round_up(ceil_div(length, ceil_div(length, longest)), grid)


def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def _spans(length: int, side: int, halo: int) -> Iterator[tuple[slice, slice, slice]]:
    for start in range(0, length, side):
        stop, first = min(start + side, length), max(start - halo, 0)
        yield slice(start, stop), slice(first, min(stop + halo, length)), slice(start - first, stop - first)
