"""What one pass of measuring sees: images or volumes of one shape, as slices, and their regions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchtex.tables.regions import Regions, eroded, interior

Columns = tuple[list[str], np.ndarray]  # their names, and their values (columns, rows)


@dataclass
class Stack:
    pixels: Tensor  # (C, slices, H, W), scaled as `read_image` does
    regions: Regions
    is_volume: bool
    stored: tuple[int, int] | None  # for integer images, the values that became 0 and 1
    name: str
    _interiors: dict[int, list[Tensor]] = field(default_factory=dict)  # for each band, by reach

    @cached_property
    def known(self) -> Tensor | None:
        """Where each band has a value. None if all do, everywhere."""
        return None if self.pixels.sum().isfinite() else self.pixels.isfinite()

    @property
    def holed(self) -> Tensor:
        """The pixels, with NaN for infinities too."""
        return self.pixels if self.known is None else self.pixels.where(self.known, torch.nan)

    @property
    def band_suffixes(self) -> list[str]:
        return [f"_band{band}" for band in range(len(self.pixels))] if len(self.pixels) > 1 else [""]

    def numbers(self, bands: slice) -> Tensor:
        """The regions' numbers, with 0 also where one of these bands is missing."""
        numbers = self.regions.numbers
        return numbers if self.known is None else numbers.where(self.known[bands].all(0), 0)

    def interior(self, band: int, reach: int) -> Tensor:
        """True where the square within reach is all of one region, and has no hole in this band."""
        masks = self._interiors.setdefault(0 if self.known is None else band, [])
        if not masks:
            numbers = self.numbers(slice(band, band + 1))
            masks.append(interior(numbers) if self.known is None else interior(numbers) & self.known[band])
        while len(masks) < reach:
            masks.append(eroded(masks[-1]))
        return masks[reach - 1]


def to_host(values: Tensor) -> np.ndarray:
    return values.cpu().to(torch.float64).numpy()
