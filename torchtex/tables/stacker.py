"""Users' images and label maps as the stacks that are measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._arrays import Array, image_tensor, integer_tensor, stored_range
from torchtex.tables.regions import Regions
from torchtex.tables.stack import Stack

STACKED_PIXELS, GPU_STACKED_PIXELS = 1 << 19, 1 << 24  # small images are measured together, up to so many


@dataclass
class Stacker:
    volumes: bool  # whether three axes are a grey volume's, rather than the bands of an image
    device: torch.device | None

    def one(self, image: Any, regions: Any, name: str, regions_name: str) -> Stack:
        shape: Any = getattr(image, "shape", ())
        labelled_in_depth = len(shape) == 3 and shape[0] > 1 and getattr(regions, "shape", None) == shape
        is_volume = len(shape) > 3 or (len(shape) == 3 and self.volumes) or labelled_in_depth
        axes = "D, H, W" if is_volume else "H, W"
        pixels = image_tensor(image, name, f"C, {axes}").detach().to(self.device)
        slices = pixels if is_volume else pixels[:, None]
        if regions is None:
            found = Regions.whole(slices.shape[1:], 1, pixels.device)
        else:
            labels = integer_tensor(regions, regions_name, axes)
            if labels.shape != pixels.shape[1:]:
                sizes = f"{tuple(pixels.shape[1:])}, got {tuple(labels.shape)}"
                raise ValueError(f"{regions_name} must have the size of {name}, {sizes}")
            found = Regions.labelled(labels.to(pixels.device).reshape(slices.shape[1:]))
        return Stack(slices, found, is_volume, stored_range(image), name)

    def many(self, images: Sequence[Array], regions: Any) -> Iterator[tuple[list[int], Stack]]:
        """Each stack, after the indices of the images in it. Whole 2-D images of one kind share stacks."""
        if not images:
            raise ValueError("image must be an image or a list of at least one, got an empty list")
        given = len(regions) if isinstance(regions, (list, tuple)) else type(regions).__name__
        if regions is not None and given != len(images):
            raise ValueError(f"regions must list a label map for each of {len(images)} images, got {given}")
        for _, alike in groupby(range(len(images)), lambda index: _kind(images[index])):
            indices = list(alike)
            if len(indices) > 1 and regions is None and not self.volumes and images[indices[0]].ndim < 4:
                yield from self._together(images, indices)
            else:
                for i in indices:
                    yield [i], self.one(images[i], regions and regions[i], f"image[{i}]", f"regions[{i}]")

    def _together(self, images: Sequence[Any], indices: list[int]) -> Iterator[tuple[list[int], Stack]]:
        first = images[indices[0]]
        checked = image_tensor(first, f"image[{indices[0]}]").to(self.device)
        count = max((STACKED_PIXELS if checked.is_cpu else GPU_STACKED_PIXELS) // checked.numel(), 1)
        join: Any = (
            torch.stack if isinstance(first, Tensor) else np.ma.stack if np.ma.isMA(first) else np.array
        )
        for start in range(0, len(indices), count):
            some = indices[start : start + count]
            name = f"image[{some[0]}:{some[-1] + 1}]" if len(some) > 1 else f"image[{some[0]}]"
            batch = join([images[i] for i in some]).reshape(len(some), *checked.shape)
            pixels = (
                image_tensor(batch, name, "B, C, H, W", channels=len(checked)).to(self.device).transpose(0, 1)
            )
            whole = Regions.whole(pixels.shape[1:], len(some), pixels.device)
            yield some, Stack(pixels, whole, False, stored_range(first), name)


def _kind(image: object) -> object:
    if not isinstance(image, (Tensor, np.ndarray)):
        return object()
    return type(image), image.shape, image.dtype, image.device
