"""Files that a library opens as one array with named axes, as NIfTI and Zarr are."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from torchtex._tiles import Box, round_up
from torchtex.files.decoded import Decoded
from torchtex.files.raster import Header, Raster, Window, check_limits, lengths

MOST_SLAB_BYTES = 1 << 29


class ArrayRaster(Raster):
    """`depth` slices cost as much to decode as one. If `sequential`, so does a slice and any part of it."""

    def _adopt(
        self, array: Any, axes: str, dtype: np.dtype, depth: int = 1, sequential: bool = False
    ) -> Header:
        """`axes` has Y, X and perhaps C. Any other letter counts pages."""
        self.array, self.axes, self.depth, self.sequential = array, axes, depth, sequential
        self.order = [i for i, name in enumerate(axes) if name not in "YXC"] + [*map(axes.index, "YX")]
        *page_shape, rows, columns = (array.shape[i] for i in self.order)
        bands = array.shape[axes.index("C")] if "C" in axes else 1
        check_limits((rows, columns), bands, math.prod(page_shape), dtype)
        self.pixel_bytes = bands * dtype.itemsize
        self.slab: tuple[Box, np.ndarray] | None = None
        return Header(
            sizes=((rows, columns),) * math.prod(page_shape),
            bands=bands,
            page_axes="".join(axes[i] for i in self.order[:-2]),
            page_shape=tuple(page_shape),
            may_lack_data=dtype.kind == "f",
        )

    def _read(self, page: int, window: Window) -> Decoded:
        place = [slice(i, i + 1) for i in map(int, np.unravel_index(page, self.header.page_shape))]
        return Decoded.of(self._pixels((*place, *window))[(0,) * len(place)])

    def _read_block(self, box: Box) -> Decoded:
        return Decoded.of(self._pixels(box))

    def _pixels(self, box: Box) -> np.ndarray:
        if not (self.slab and all(map(_holds, self.slab[0], box))):
            self.slab, wider = None, self._widened(box)
            self.slab = wider, self._fetch(wider)
        wider, pixels = self.slab
        return pixels[*(slice(s.start - w.start, s.stop - w.start) for s, w in zip(box, wider, strict=True))]

    def _widened(self, box: Box) -> Box:
        """With what is decoded anyway and will be asked for next, as far as memory allows."""
        if len(box) < 3 or not (self.sequential or lengths(box)[-3] == 1):
            return box
        *outer, slices, _, _ = box
        *_, count, rows, columns = self.header.shape
        most = MOST_SLAB_BYTES // (rows * columns * self.pixel_bytes)
        if slices.stop - slices.start > most:
            return box
        stop = min(round_up(slices.stop, self.depth), slices.start + most, count)
        planes = (slice(0, rows), slice(0, columns)) if self.sequential else box[-2:]
        return *outer, slice(slices.start, stop), *planes

    def _fetch(self, box: Box) -> np.ndarray:
        spans = dict(zip(self.order, box, strict=True))
        pixels = np.asarray(self.array[*(spans.get(axis, slice(None)) for axis in range(len(self.axes)))])
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if "C" in self.axes:
            return pixels.transpose(*self.order, self.axes.index("C"))
        return pixels.transpose(self.order)[..., None]


def time_and_depth(source: Header) -> str:
    """What the pages run along in a format that knows only "t", "z" and "tz"."""
    if len(source.page_axes) > 2 or source.page_axes == "ZT" or len(set(source.sizes)) > 1:
        raise ValueError(f"NIfTI and Zarr cannot hold pages along {source.page_axes}, or of several sizes")
    return "t" if source.page_axes == "T" else "tz"[2 - len(source.page_axes) :]


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(f"NIfTI and Zarr need an extra: pip install 'torchtex[volumes]' ({error})") from None


def _holds(outer: slice, inner: slice) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop
