"""Pixels as a file stores them, and how they become an image."""

from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from torchtex._intensities import FILLER, black_and_white

MOST_ANNOTATED = 0.05  # the share of a grey micrograph that its scale bar and captions may colour


class Decoded(NamedTuple):
    """Upright pixels `(H, W, C)` in the file's own type, and what the file says of them.

    `floats()` is `(shown() - offset) / divisor` in float32, with NaN where `missing`. To do that on a GPU,
    send it `shown()`, which may be a read-only view with any strides.
    """

    pixels: np.ndarray
    missing: np.ndarray | None = None  # (H, W, 1), or (H, W, C) where bands may differ; None if nothing is
    offset: float = 0
    divisor: float = 1  # negative where white is zero
    palette: np.ndarray | None = None  # (N, 3), if the pixels are indices into it
    grey: bool = False  # whether the palette is shown as one band
    lut: np.ndarray | None = None  # (N, 3), colours that only a viewer gives to the pixels
    clear: bool = False  # whether what is missing is transparent, and not marked as no data
    lossy: str | None = None  # the name of its compression, if that alters values
    stretch: float = 1  # by which the decoder multiplied the stored values

    @classmethod
    def of(cls, pixels: np.ndarray, *gaps: np.ndarray | None, bits: int | None = None, **more: Any) -> Self:
        """Integers get the scale of their type, or of so many `bits`. Each of `gaps` marks missing pixels."""
        offset, top = 0, 1
        if pixels.dtype.kind == "f":
            gaps = *gaps, ~(np.abs(pixels) < np.float64(FILLER))
        elif more.get("palette") is not None:
            top = np.iinfo(more["palette"].dtype).max
        elif pixels.dtype != bool:
            limits = np.iinfo(pixels.dtype)
            offset, top = black_and_white(
                limits.min, (1 << bits) - 1 if bits and not limits.min else limits.max
            )
        found = [gap for gap in gaps if gap is not None and gap.any()]
        return cls(pixels, reduce(np.logical_or, found) if found else None, offset, top - offset, **more)

    def shown(self) -> np.ndarray:
        """The image `(H, W, C)`: the pixels, or their colours in the palette."""
        if self.palette is None:
            return self.pixels
        return (luma(self.palette) if self.grey else self.palette).take(self.pixels[..., 0], 0)

    def floats(self) -> np.ndarray:
        """Float32 `(C, H, W)`. Integers are scaled to [0, 1] by their type's range; no data is NaN."""
        with np.errstate(over="ignore"):  # of fillers
            image = np.array(np.moveaxis(self.shown(), -1, 0), np.float32, order="C")
        if self.offset:
            image -= np.float32(self.offset)
        if self.divisor != 1:
            image /= np.float32(self.divisor)
        if self.missing is not None:
            np.copyto(image, np.nan, where=np.moveaxis(self.missing, -1, 0))
        return image


def luma(colours: np.ndarray) -> np.ndarray:
    """`(..., 3)` to `(..., 1)` of the same type. Greys stay exactly as they are."""
    grey, tinted = colours[..., 1:2].copy(), is_coloured(colours)
    grey[tinted] = colours[tinted] @ [[0.299], [0.587], [0.114]]
    return grey


def is_coloured(colours: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colours, -1, 0)
    return ((red != green) | (blue != green)) & (green == green)


def is_grey_palette(palette: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a picture that uses each entry so often is grey, but for the captions of a micrograph."""
    counts, coloured = counts[: len(palette)], is_coloured(palette)[: len(counts)]
    greys = np.count_nonzero(counts[~coloured])  # a drawing on white has just one
    return bool(counts[coloured].sum() <= MOST_ANNOTATED * counts.sum() * (greys > 8))
