"""Reading masks, so that the same picture gives the same labels however it was saved."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchtex.files.colours import GREY, Ignore, parse_value
from torchtex.files.decoded import Decoded
from torchtex.files.labels import packed
from torchtex.files.pixels import decode, decode_pages
from torchtex.files.raster import Layers

MOST_ROUNDING = 0.01  # of labels that a NIfTI stores as scaled integers


class StoredMask(NamedTuple):
    path: Path
    lossy: str | None
    values: Tensor  # -1 where the file has no data
    palette: Tensor | None  # the colour shown for each value; black and white for a 1-bit file
    rgb: bool
    only_displayed: bool = False  # the palette is a viewer's lookup table

    @property
    def shown(self) -> Tensor:
        if self.palette is None:
            return self.values
        return self.palette.take(self.values).masked_fill_(self.values < 0, -1)

    @property
    def numbered(self) -> bool:
        return self.palette is None and not self.rgb

    def without_table(self) -> Self:
        return self._replace(palette=None) if self.only_displayed else self


class Legend(NamedTuple):
    """How a set of masks becomes labels that mean the same in every file."""

    as_shown: bool  # whether a palette gives what it shows, and not its indices
    colours: bool  # whether the labels are 0xRRGGBB
    palette: dict[int, int]  # the colour of each label, if they are indices
    values: frozenset[int] = frozenset()  # all the labels

    @classmethod
    def of(cls, masks: Iterable[StoredMask], colours: bool = False) -> Self:
        """Grey saved as RGB is grey, unless the masks go with others in `colours`.

        Palettes give indices, unless the other files go by what the palettes show.
        """
        files = [mask._replace(values=_present(mask)) for mask in masks]
        plain = [file.without_table() for file in files]
        numbers = [file.path for file in files if file.numbered and file.values.any()]
        coloured = [file.path for file in plain if not file.numbered and (file.shown % GREY).any()]
        if colours and not numbers:
            legend = cls(True, True, {})
        elif not any(file.rgb for file in files) and _indices_agree(plain):
            legend = cls(False, False, dict(_palette_entries(files)))
        elif coloured and numbers:
            raise ValueError(
                f"{coloured[0]} holds colours but {numbers[0]} holds numbers; save all masks alike"
            )
        else:
            legend = cls(True, bool(coloured), {})
        return legend._replace(values=frozenset(v for file in files for v in legend.labels(file).tolist()))

    def labels(self, mask: StoredMask, ignore: Ignore = None) -> Tensor:
        """With -1 for no data, and for `ignore`."""
        if self.colours:
            labels = mask.shown
        else:
            labels = (
                mask.shown // GREY if self.as_shown and not mask.without_table().numbered else mask.values
            )
        for label in self.named(ignore):
            labels = labels.masked_fill(labels == label, -1)
        return labels

    def named(self, value: Ignore) -> list[int]:
        """The labels that a user means: a number is an index or a grey, and a colour is what is shown."""
        if value is None:
            return []
        number, colour = parse_value(value)
        if self.colours:
            # As an integer, 0x0000FF cannot be told from 255.
            blue = not isinstance(value, str) and number in self.values and number * GREY not in self.values
            return [number * GREY if 0 <= number <= 0xFF and not (colour or blue) else number]
        if not (colour or number > 0xFFFF or (self.palette and number > 0xFF)):
            return [number]
        shown = [index for index, entry in self.palette.items() if entry == number]
        if shown or (self.palette and self.palette.keys() >= self.values):
            return shown
        return [number // GREY] if number % GREY == 0 else [number] * (number > 0xFF)


class Masks(NamedTuple):
    labels: list[Tensor]
    colours: bool
    palette: dict[int, int]


def read_mask(path: str | os.PathLike[str], page: int | None = None) -> Tensor:
    """An int64 `(H, W)` mask of the values as stored: a palette's indices, or a colour as 0xRRGGBB."""
    return as_mask(Path(path), decode(Path(path), page)).values


def mask_pages(path: Path, layers: Layers | None = None) -> Iterator[StoredMask]:
    return (as_mask(path, page) for page in decode_pages(path, layers))


def read_masks(paths: Sequence[Path], ignore: Ignore = None) -> Masks:
    return reconcile([as_mask(path, decode(path)) for path in paths], ignore)


def reconcile(files: Sequence[StoredMask], ignore: Ignore = None) -> Masks:
    legend = Legend.of(map(check_crisp, files))
    return Masks([legend.labels(file, ignore) for file in files], legend.colours, legend.palette)


def as_mask(path: Path, page: Decoded) -> StoredMask:
    pixels, palette = page.pixels, page.lut if page.palette is None else page.palette
    missing = None if page.missing is None else page.missing.min(-1, keepdims=True)
    if page.divisor < 0:  # white is zero
        pixels = ~pixels if pixels.dtype == bool else (page.offset - pixels.astype(np.float64))
    if page.clear and missing is not None:
        # Strokes on a clear layer: whatever hides under full transparency reads as 0.
        if palette is not None and pixels[missing].any():
            pixels, palette = palette[pixels[..., 0]], None
        if (~missing & (pixels == 0)).all(-1).any():
            raise ValueError(
                f"in {path}, black strokes and the clear background are both 0; draw in a colour"
            )
        pixels, missing = pixels * ~missing, None
    if page.stretch != 1:
        pixels = np.rint(pixels / page.stretch)
    if pixels.dtype.kind == "f":
        known = pixels if missing is None else np.where(missing, 0, pixels)
        if not (np.abs(known - (pixels := known.round())) <= MOST_ROUNDING).all():
            raise ValueError(f"{path} is not a mask: it holds values that are not whole numbers")
    if (rgb := pixels.shape[-1] > 1) and (pixels.shape[-1] != 3 or pixels.dtype != np.uint8):
        bands = f"{pixels.shape[-1]} {pixels.dtype} bands"
        raise ValueError(f"{path} is not a mask: it must be grey or 8-bit RGB, got {bands}")
    values = packed(pixels) if rgb else pixels[..., 0].astype(np.int64)
    if missing is not None:
        values[missing[..., 0]] = -1
    if pixels.dtype == bool and palette is None:
        palette = np.array([[0] * 3, [255] * 3], np.uint8)
    colours = None if palette is None else torch.from_numpy(packed(palette >> 8 * (palette.itemsize - 1)))
    return StoredMask(path, page.lossy, torch.from_numpy(values), colours, rgb, page.lut is not None)


def check_crisp(file: StoredMask) -> StoredMask:
    """Soft brushes and JPEG leave in-between values along borders, each of which would become a class."""
    values, slopes = file.without_table().shown.numpy(), []
    for rows in values, values.T:
        before, middle, after = rows[:, :-2], rows[:, 1:-1], rows[:, 2:]
        slopes.append(middle[((before < middle) & (middle < after)) | ((before > middle) & (middle > after))])
    suspects, sloping = np.unique(np.concatenate(slopes), return_counts=True)
    if len(suspects) < 3 or file.lossy:  # which `Legend.of` refuses by name
        return file
    present, counts = np.unique(values, return_counts=True)
    counts = counts[np.searchsorted(present, suspects)]
    blended = sloping >= 0.6 * counts
    if blended.sum() >= 3 and counts[blended].sum() < 0.2 * values.size:
        raise ValueError(
            f"{file.path} looks anti-aliased, or was once a JPEG: {blended.sum()} of its {len(present)} "
            "values lie only between others, along borders; draw it with a hard brush, and resize it by "
            "nearest neighbour"
        )
    return file


def _present(file: StoredMask) -> Tensor:
    if file.lossy:
        raise ValueError(
            f"{file.path} is a {file.lossy}, whose lossy compression alters labels; save masks as PNG"
        )
    values = file.values.unique_consecutive().unique()
    return values[values != -1]


def _palette_entries(files: Sequence[StoredMask]) -> set[tuple[int, int]]:
    return {
        entry
        for file in files
        if file.palette is not None
        for entry in zip(file.values.tolist(), file.shown.tolist(), strict=True)
    }


def _indices_agree(files: Sequence[StoredMask]) -> bool:
    """Programs that build a palette for each picture, as for a GIF, number the same colour differently."""
    if not (pairs := _palette_entries(files)):
        return True
    indices, colours = map(set, zip(*pairs, strict=True))
    if len(pairs) > min(len(indices), len(colours)) and len({file.path for file in files}) > 1:
        return False
    numbers = {value for file in files if file.numbered for value in file.values.tolist()}
    return len(numbers & indices) >= sum(value * GREY in colours for value in numbers)
