"""What one pass of measuring sees: images or volumes of one shape, as slices, and their regions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchtex.tables.regions import Regions

Columns = tuple[list[str], np.ndarray]  # their names, and their values (columns, rows)


@dataclass
class Stack:
    pixels: Tensor  # (C, slices, H, W), scaled as `read_image` does
    regions: Regions
    is_volume: bool
    stored: tuple[int, int] | None  # for integer images, the values that became 0 and 1
    name: str
    oriented_counts: np.ndarray | None = None  # kept for the second kind of uniform pattern

    @cached_property
    def known(self) -> Tensor | None:
        """Where each band has a value. None if all do, everywhere."""
        return None if self.pixels.sum().isfinite() else self.pixels.isfinite()

    @property
    def band_suffixes(self) -> list[str]:
        return [f"_band{band}" for band in range(len(self.pixels))] if len(self.pixels) > 1 else [""]

    def numbers(self, bands: slice) -> Tensor:
        """The regions' numbers, with 0 also where one of these bands is missing."""
        numbers = self.regions.numbers
        return numbers if self.known is None else numbers.where(self.known[bands].all(0), 0)


def to_host(values: Tensor) -> np.ndarray:
    return values.cpu().to(torch.float64).numpy()
