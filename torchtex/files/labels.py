"""Label maps as PNG files that `read_mask` reads back."""

import io
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from torch import Tensor

from torchtex.files.atomic import MARK, write_atomically


def unlabelled_value(values: Collection[int], colour: bool) -> int:
    """The highest value that no class uses, in the smallest kind of file that holds them all."""
    if min(values) < 0 or max(values) > 0xFFFFFF:
        raise ValueError(f"a PNG holds labels from 0 to {0xFFFFFF}, got {min(values)} to {max(values)}")
    depths = [0xFFFFFF] if colour else [0xFF, 0xFFFF, 0xFFFFFF]
    top = next(top for top in depths if max(values) <= top and len(values) <= top)
    return next(value for value in range(top, -1, -1) if value not in values)


def write_labels(path: Path, labels: Tensor, unlabelled: int) -> None:
    """Write `(H, W)` labels with -1 as `unlabelled`, whose size picks 8-bit grey, 16-bit grey or RGB."""
    values = labels.cpu().numpy()
    if unlabelled > 0xFFFF:
        words = np.where(values < 0, unlabelled, values).astype(">u4")
        pixels = words.view(np.uint8).reshape(*values.shape, 4)[..., 1:]
    else:
        pixels = values.astype(np.min_scalar_type(unlabelled))
        pixels[values < 0] = unlabelled
    write_png(path, pixels)


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write a PNG that is marked as torchtex's own."""
    mark, encoded = PngImagePlugin.PngInfo(), io.BytesIO()
    mark.add_text("Software", MARK)
    Image.fromarray(pixels).save(encoded, "PNG", pnginfo=mark, compress_level=1)
    write_atomically(path, encoded.getvalue())
