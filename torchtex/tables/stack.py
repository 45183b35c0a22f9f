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

    def inner_numbers(self, band: int, reach: int) -> Tensor:
        """The regions' numbers, with 0 wherever the square within reach leaves the region or has a hole."""
        band = 0 if self.known is None else band
        numbers = self.numbers(slice(band, band + 1))
        masks = self._interiors.setdefault(band, [])
        while len(masks) < reach:
            masks.append(eroded(masks[-1]) if masks else interior(numbers))
        return numbers * masks[reach - 1]


def to_host(values: Tensor) -> np.ndarray:
    return values.cpu().to(torch.float64).numpy()
