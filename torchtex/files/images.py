"""Reading images."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchtex.files.pixels import decode

FILLER = 1e30  # beyond this, a float is a mark for no data


def read_image(path: str | os.PathLike[str]) -> Tensor:
    """A float32 `(C, H, W)` image. Integers are scaled to [0, 1] by their type's range; no data is NaN."""
    stored, _, palette, white_is_zero, no_data = decode(Path(path))
    pixels = stored if palette is None else palette[stored[..., 0].astype(np.intp)]
    if palette is not None and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    if pixels.dtype.kind == "f":
        pixels = np.where(np.abs(pixels) < np.float64(FILLER), pixels, np.nan)
    image = np.array(pixels.transpose(2, 0, 1), np.float32, order="C")
    if np.issubdtype(pixels.dtype, np.integer):
        limits = np.iinfo(pixels.dtype)
        # Shifted to the middle of a 32-bit range, small numbers would all round to the same float32.
        low = limits.min if limits.bits <= 16 else 0
        image -= low
        image /= np.float32(limits.max - low)
    if white_is_zero:
        image = 1 - image
    if no_data is not None:
        image[:, (stored == no_data).all(2)] = np.nan
    return torch.from_numpy(image)
