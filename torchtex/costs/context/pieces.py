"""Images and stacks of any size as tiles, which are read only when they are needed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._arrays import Array, image_tensor, integer_tensor
from torchtex._checks import check_integer, check_same_device, checked_device
from torchtex._preparation import (
    BAR_COLUMNS,
    data_bars,
    known_pixels,
    usual_pixel,
    with_channels,
    with_same_channels,
    without_bars,
)
from torchtex._tiles import Box, Tile, even_side, round_up, tiles
from torchtex.costs.context.scorer import ContextScorer
from torchtex.features.missing import fill_missing
from torchtex.recipes import Recipe

LONGEST_TILE = 1024


@dataclass(frozen=True, eq=False)
class Piece:
    """A tile of an image, or of one slice of a stack."""

    image: int
    page: tuple[int, ...]  # empty, or the slice
    tile: Tile

    @property
    def size(self) -> tuple[int, int]:
        """With its halo."""
        rows, columns = self.tile.padded
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def box(self) -> Box:
        """Its own part of the image."""
        return *(slice(z, z + 1) for z in self.page), *self.tile.core


class Pieces:
    """The pieces of `(C, H, W)` or `(C, D, H, W)` arrays. `floats` bounds the work on a sample of them."""

    def __init__(
        self, images: Sequence[Any], recipe: Recipe, floats: int, device: str | torch.device | None
    ) -> None:
        self.images = images
        self.device = _device_of(images) if device is None else checked_device(device, "device")
        self.shapes = [_shape_of(image, f"images[{index}]") for index, image in enumerate(images)]
        scorer = ContextScorer(recipe, self.shapes[0][0], 1)
        self.of_image = [list(_divided(index, shape[1:], scorer)) for index, shape in enumerate(self.shapes)]
        self.most_pixels = floats // scorer.floats_a_pixel
        self.sample = self.spread([piece for pieces in self.of_image for piece in pieces])
        sample = with_same_channels(
            {
                f"images[{piece.image}], part {number},": self._window(piece, *piece.tile.padded)
                for number, piece in enumerate(self.sample)
            }
        )
        self.channels, self.fill = sample[0].shape[1], usual_pixel(sample)
        for index, (channels, *_) in enumerate(self.shapes):
            if channels != self.channels and (channels, self.channels) != (3, 1):
                raise ValueError(f"images[{index}] must have {self.channels} channels, got {channels}")
        self.skips_bars = True
        self.bars: dict[tuple[int, ...], Tensor] = {}  # the rows of data bars, for the pages seen so far
        self._latest: tuple[Piece, Tensor] | None = None

    def pixels(self, piece: Piece) -> Tensor:
        """`(1, C, H, W)` as they are given, with the halo."""
        if self._latest is None or self._latest[0] is not piece:
            self._latest = piece, with_channels(self._window(piece, *piece.tile.padded)[None], self.channels)
        return self._latest[1]

    def prepared(self, piece: Piece) -> tuple[Tensor, Tensor]:
        """As `Segmenter.prepare` gives them, but with the data bars of the whole page."""
        image, (height, width) = self.pixels(piece), self.shapes[piece.image][-2:]
        whole, page, known = piece.size == (height, width), (piece.image, *piece.page), known_pixels(image)
        if page not in self.bars:
            columns = slice(0, width, 1 + width // BAR_COLUMNS)
            self.bars[page] = data_bars(
                image if whole else self._window(piece, slice(0, height), columns)[None]
            )
        if self.skips_bars and (bars := self.bars[page][:, piece.tile.padded[0], None]).any():
            image = without_bars(image)[0] if whole else image.masked_fill(bars, torch.nan)
            known = known & ~bars
        return fill_missing(image, self.fill), known

    def spread(self, pieces: Sequence[Piece]) -> list[Piece]:
        """As many of them as a sample may hold, from first to last."""
        count = len(pieces) * self.most_pixels // sum(math.prod(piece.size) for piece in pieces)
        count = min(max(count, 1), len(pieces))
        return [pieces[(2 * number + 1) * len(pieces) // (2 * count)] for number in range(count)]

    def within(self, index: int, box: Box | None) -> tuple[list[Piece], Box]:
        """The pieces that meet a box of an image, and that box with its ends stated."""
        check_integer(index, "index", 0, len(self.images) - 1)
        shape = self.shapes[index][1:]
        box = (slice(None),) * len(shape) if box is None else box
        sliced = isinstance(box, tuple) and [type(span) for span in box] == [slice] * len(shape)
        spans = [range(length)[span] for span, length in zip(box, shape, strict=True)] if sliced else []
        if not (spans and all(span and span.step == 1 for span in spans)):
            raise ValueError(f"box must be {len(shape)} slices that hold some pixels of {shape}, got {box}")
        box = tuple(slice(span.start, span.stop) for span in spans)
        return [piece for piece in self.of_image[index] if all(map(_overlap, piece.box, box))], box

    def masks(self, masks: Sequence[Array | None]) -> Iterator[tuple[Piece, np.ndarray]]:
        """The pieces of the images that have a mask, each with its own part of that."""
        if len(masks) != len(self.images):
            raise ValueError(f"images and masks must be as many, got {len(self.images)} and {len(masks)}")
        for index, (mask, shape) in enumerate(zip(masks, self.shapes, strict=True)):
            if mask is not None:
                name, size = f"masks[{index}]", shape[1:]
                labels = integer_tensor(mask, name, ", ".join("DHW"[-len(size) :])).cpu().numpy()
                if labels.shape != size:
                    raise ValueError(f"{name} must have its image's size {size}, got {labels.shape}")
                yield from ((piece, labels[piece.page][piece.tile.core]) for piece in self.of_image[index])

    def _window(self, piece: Piece, *spans: slice) -> Tensor:
        pixels = self.images[piece.image][..., *piece.page, *spans]
        pixels = pixels if isinstance(pixels, Array) else np.asarray(pixels)
        name, channels = f"images[{piece.image}]", self.shapes[piece.image][0]
        return image_tensor(pixels, name, channels=channels).detach().to(self.device)


def part_within(span: slice, outer: slice) -> slice:
    """The part of `span` that lies in `outer`, counted from the start of that."""
    return slice(max(span.start - outer.start, 0), min(span.stop, outer.stop) - outer.start)


def _overlap(first: slice, second: slice) -> bool:
    return first.start < second.stop and second.start < first.stop


def _divided(image: int, shape: Sequence[int], scorer: ContextScorer) -> Iterator[Piece]:
    sides = [even_side(length, LONGEST_TILE, scorer.grid) for length in shape[-2:]]
    for page in np.ndindex(*shape[:-2]):
        for tile in tiles(shape[-2:], sides, round_up(scorer.radius, scorer.grid)):
            yield Piece(image, page, tile)


def _device_of(images: Sequence[Any]) -> torch.device:
    tensors = {f"images[{index}]": image for index, image in enumerate(images) if isinstance(image, Tensor)}
    if tensors:
        check_same_device(**tensors)
    return next((image.device for image in tensors.values()), torch.device("cpu"))


def _shape_of(image: Any, name: str) -> tuple[int, ...]:
    """With its channels, and checked, though no pixel is read."""
    blank = torch.empty(tuple(image.shape), device="meta") if hasattr(image, "shape") else image
    axes = "C, D, H, W" if getattr(blank, "ndim", 0) == 4 else "C, H, W"
    if not all(shape := tuple(image_tensor(blank, name, axes).shape)):
        raise ValueError(f"{name} must have pixels, got shape {shape}")
    return shape
