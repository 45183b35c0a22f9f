"""What a run does to each image."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._version import source_digest
from torchtex.files.folders import is_tiff
from torchtex.files.raster import Decoded, Header, Raster
from torchtex.files.results import Layout
from torchtex.runs.stamps import Stamp

MOST_WHOLE_PIXELS, TILE_SIDE = 1 << 23, 1024
_BOOKKEEPING = vars(nn.Module()).keys()

Module = TypeVar("Module", bound=nn.Module)


class Job(nn.Module):
    """Images are scored in batches on the device, finished on the CPU, and written a tile at a time."""

    noun: str  # for its results
    finishes = False  # whether there is work for `finish`
    adapts = False  # whether `for_tiles` must see a page before its tiles are scored

    def __init__(self, *identity: object) -> None:
        super().__init__()
        self.identify(*identity)

    def identify(self, *identity: object) -> None:
        """`identity` is all that the results depend on, besides the images."""
        text = _spelt([source_digest(), type(self).__name__, *identity])
        self.key = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]

    def takes(self, bands: int) -> bool:
        """Whether images may have this many bands. If not, a file's unnamed layers are its pages."""
        return True

    def depth(self, header: Header) -> int:
        """The values in a pixel of the result."""
        return 1

    def layout(self, header: Header) -> Layout:
        return tiled_past(header, MOST_WHOLE_PIXELS, TILE_SIDE)

    def halo(self, header: Header) -> int:
        """The margin that a tile is read with."""
        raise NotImplementedError

    def suffix(self, path: Path, header: Header) -> str:
        huge = is_tiff(path) and header.pixels > 1 << 26
        return ".tif" if huge or header.geotags or len(header.sizes) > 1 else ".png"

    def for_tiles(self, raster: Raster, page: int) -> "Job":
        """A job that treats all the tiles of this page alike."""
        raise NotImplementedError

    def score(self, batch: Tensor) -> list[Tensor]:
        """The arguments of `finish`, or without that stage, the results alone."""
        raise NotImplementedError

    def finish(self, *scores: Tensor) -> Tensor:
        raise NotImplementedError

    def write(self, path: Path, tiles: Iterator[np.ndarray], header: Header, stamp: Stamp) -> None:
        raise NotImplementedError

    def draw(self, picture: Tensor, result: Decoded, stamp: Stamp) -> Tensor:
        """An RGB `(3, H, W)` overlay of a written result on a grey or RGB picture in [0, 1]."""
        raise NotImplementedError


def tiled_past(header: Header, most_pixels: int, side: int) -> Layout:
    whole = all(rows * columns <= most_pixels for rows, columns in header.sizes)
    return Layout(header.sizes, None if whole else side)


def own_copy(module: Module) -> Module:
    """On the CPU and ready to predict, whatever the caller does with theirs."""
    return copy.deepcopy(module).cpu().eval().requires_grad_(False)


def _is_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("torch", "torchtex", "abc", "typing")


def _spelt(value: Any) -> str:
    """Text that changes with any weight or setting, as a module's `repr` need not, and with a user's code."""
    if isinstance(value, nn.Module):
        own = [kind for kind in type(value).__mro__[:-1] if not _is_library(kind)]
        code = [
            item.__code__ for kind in own for item in vars(kind).values() if isinstance(item, FunctionType)
        ]
        settings = {
            name: item
            for name, item in vars(value).items()
            if name not in _BOOKKEEPING and (own or not name.startswith("_"))
        }
        return _spelt([type(value), code, settings, value._parameters, value._buffers, value._modules])
    if isinstance(value, FunctionType):  # a closure may hold anything, so it goes by its address too
        return _spelt([value.__code__, value.__defaults__, value.__closure__ and repr(value)])
    if isinstance(value, CodeType):
        return _spelt([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, (Tensor, np.ndarray)):
        values = torch.as_tensor(value).detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{hashlib.sha256(values.data).hexdigest()}"
    if isinstance(value, Mapping):
        return _spelt(list(value.items()))
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, (list, tuple)) else repr(value)
