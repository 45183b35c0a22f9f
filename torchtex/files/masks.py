"""Reading masks, so that the same picture gives the same labels however it was saved."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtex._intensities import FILLER
from torchtex.files.labels import packed
from torchtex.files.pixels import decode, decode_pages
from torchtex.files.raster import Decoded

GREY = 0x010101  # times a grey level gives that grey as a colour


class StoredMask(NamedTuple):
    path: Path
    lossy: str | None
    values: Tensor
    palette: Tensor | None  # the colour shown for each value; black and white for a 1-bit file
    rgb: bool

    @property
    def shown(self) -> Tensor:
        return self.values if self.palette is None else self.palette.take(self.values)

    @property
    def numbered(self) -> bool:
        return self.palette is None and not self.rgb


class Masks(NamedTuple):
    labels: list[Tensor]
    colours: bool  # whether the labels are 0xRRGGBB
    palette: dict[int, int]  # the colour of each label, if they are indices


def read_mask(path: str | os.PathLike[str], page: int | None = None) -> Tensor:
    """An int64 `(H, W)` mask of the values as stored: a palette's indices, or a colour as 0xRRGGBB."""
    return _as_mask(Path(path), decode(Path(path), page)).values


def mask_pages(path: Path, stack: bool = False) -> Iterator[StoredMask]:
    return (_as_mask(path, page) for page in decode_pages(path, "pages" if stack else None))


def read_masks(paths: Sequence[Path]) -> Masks:
    return reconcile([_as_mask(path, decode(path)) for path in paths])


def reconcile(files: Sequence[StoredMask]) -> Masks:
    """Masks whose labels mean the same in every file.

    Grey saved as RGB is grey. Palettes give indices, unless the other files go by what the palettes show.
    """
    for file in files:
        _check_crisp(file)
    if not any(file.rgb for file in files) and _indices_agree(files):
        return Masks([file.values for file in files], False, dict(_palette_entries(files)))
    masks = [file.shown for file in files]
    coloured = [file.path for file in files if not file.numbered and (file.shown % GREY).any()]
    if not coloured:
        greys = [mask if file.numbered else mask // GREY for file, mask in zip(files, masks, strict=True)]
        return Masks(greys, False, {})
    for file in files:
        if file.numbered and file.values.any():
            raise ValueError(
                f"{coloured[0]} holds colours but {file.path} holds numbers; save all masks alike"
            )
    return Masks(masks, True, {})


def as_label(value: int | None, colours: bool) -> int | None:
    """The label that `read_masks` gives a value that a user names: a grey may be named as a colour."""
    return value // GREY if value and not colours and value % GREY == 0 else value


def _as_mask(path: Path, page: Decoded) -> StoredMask:
    pixels, palette = page.pixels, page.lut if page.palette is None else page.palette
    if page.clear and page.missing is not None:
        alpha = ~page.missing
        # Strokes on a clear layer: whatever colour hides under full transparency reads as 0.
        if ((alpha > 0) & (pixels == 0)).all(2).any():
            raise ValueError(
                f"in {path}, black strokes and the clear background are both 0; draw in a colour"
            )
        pixels = pixels * (alpha > 0)
    if page.stretch != 1:
        pixels = np.rint(pixels / page.stretch)
    if pixels.dtype.kind == "f":
        pixels = np.where(np.abs(pixels) < np.float64(FILLER), pixels, -1)
        if (pixels != pixels.round()).any():
            raise ValueError(f"{path} is not a mask: it holds values that are not whole numbers")
    if pixels.shape[2] == 1:
        palette = np.array([[0] * 3, [255] * 3]) if pixels.dtype == bool else palette
        colours = None if palette is None else torch.from_numpy(packed(palette))
        return StoredMask(path, page.lossy, torch.from_numpy(pixels[..., 0].astype(np.int64)), colours, False)
    if pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        bands = f"{pixels.shape[2]} {pixels.dtype} bands"
        raise ValueError(f"{path} is not a mask: it must be grey or 8-bit RGB, got {bands}")
    return StoredMask(path, page.lossy, torch.from_numpy(packed(pixels)), None, True)


def _palette_entries(files: Sequence[StoredMask]) -> set[tuple[int, int]]:
    return {
        (index, int(file.palette[index]))
        for file in files
        if file.palette is not None
        for index in file.values.flatten().bincount().nonzero()[:, 0].tolist()
    }


def _indices_agree(files: Sequence[StoredMask]) -> bool:
    """Programs that build a palette for each picture, as for a GIF, number the same colour differently."""
    if not (pairs := _palette_entries(files)):
        return True
    indices, colours = map(set, zip(*pairs, strict=True))
    if len(pairs) > min(len(indices), len(colours)) and len(files) > 1:
        return False
    numbers = {value for file in files if file.numbered for value in file.values.unique().tolist()}
    return len(numbers & indices) >= sum(value * GREY in colours for value in numbers)


def _check_crisp(file: StoredMask) -> None:
    """JPEG and soft brushes leave in-between values along borders, each of which would become a class."""
    path, values = file.path, file.shown.numpy()
    if file.lossy:
        raise ValueError(
            f"{path} is a {file.lossy}, whose lossy compression alters labels; save masks as PNG"
        )
    slopes = []
    for rows in values, values.T:
        before, middle, after = rows[:, :-2], rows[:, 1:-1], rows[:, 2:]
        slopes.append(middle[((before < middle) & (middle < after)) | ((before > middle) & (middle > after))])
    suspects, sloping = np.unique(np.concatenate(slopes), return_counts=True)
    if len(suspects) < 3:
        return
    present, counts = np.unique(values, return_counts=True)
    counts = counts[np.searchsorted(present, suspects)]
    blended = sloping >= 0.6 * counts
    if blended.sum() >= 3 and counts[blended].sum() < 0.2 * values.size:
        raise ValueError(
            f"{path} looks anti-aliased, or was once a JPEG: {blended.sum()} of its {len(present)} values "
            "lie only between others, along borders; draw it with a hard brush, and resize it by nearest "
            "neighbour"
        )
