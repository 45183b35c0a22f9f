"""Reading images."""

import os
from pathlib import Path

import torch
from torch import Tensor

from torchtex.files.pixels import decode
from torchtex.files.raster import Layers


def read_image(path: str | os.PathLike[str], page: int | None = None, layers: Layers | None = None) -> Tensor:
    """A float32 `(C, H, W)` image, or one `page` of a stack.

    Integers are scaled to [0, 1] by their type's range, and no data is NaN. `layers` says what the layers of
    an array are, where its file does not: "pages", "bands" or "bands-last".
    """
    return torch.from_numpy(decode(Path(path), page, layers).floats())
