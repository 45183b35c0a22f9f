"""Any block of a TIFF series, from just the strips or tiles that it touches."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from torchtex._tiles import ceil_div
from torchtex.files import maps
from torchtex.files.raster import lengths

MOST_SEGMENT_BYTES = 1 << 31


class Blocks:
    """Index it by a slice, with a start and a stop, for each axis of the series."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        self.series, self.keyframe = series, (page := series.keyframe)
        self.file = page.parent.filehandle
        self.segment = (1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[4])
        if not page.is_tiled:
            self.segment = (1, 1, min(page.rowsperstrip, page.imagelength), *page.shaped[3:])
        self.grid = [ceil_div(side, step) for side, step in zip(page.shaped, self.segment, strict=True)]
        self.recent: dict[tuple[int, int], Any] = {}  # neighbouring blocks share segments
        # tifffile leaves LERC's holes unmarked, and converts YCbCr only within the codecs of pictures.
        raw_ycbcr = (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
        )
        self.by_gdal = raw_ycbcr or page.compression == COMPRESSION.LERC
        self.offset = None if self.by_gdal else series.dataoffset  # of plain data, all in one piece

    def page(self, number: int) -> Any:
        return self.series[number]

    def check(self) -> None:
        """Refuse, from the header alone, data that is cut short or that cannot be decoded in bounds."""
        if not self.by_gdal and self.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(self.keyframe.compression, "name", self.keyframe.compression)
            raise ValueError(f"its compression, {name}, is not supported")
        if (offset := self.offset) is not None:
            whole = offset + self.series.nbytes <= self.file.size
        else:
            whole = all(self._is_whole(self.page(index)) for index in (0, len(self.series) - 1))
        if not whole:
            raise ValueError(f"it is cut short, and lacks data for its shape {self.series.shape}")
        if (
            offset is None
            and (size := math.prod(self.segment) * self.series.dtype.itemsize) > MOST_SEGMENT_BYTES
        ):
            raise ValueError(
                f"a strip of {size:,} bytes is past the limit of {MOST_SEGMENT_BYTES:,}; save it in tiles"
            )

    def __getitem__(self, spans: Sequence[slice]) -> np.ndarray:
        series = self.series
        if self.offset is not None:
            # Mapped anew each time, so that pages that were read do not stay in this process.
            stored = series.dtype.newbyteorder(self.keyframe.parent.byteorder)
            mapped = np.memmap(self.file.path, stored, "r", self.offset, series.shape)
            return np.array(mapped[*spans], series.dtype)
        # The last axes lie within a page, and those before them count pages.
        axes = [(span, side) for span, side in zip(spans, series.shape, strict=True) if side > 1]
        within = [axes.pop()[0] if side > 1 else slice(0, 1) for side in self.keyframe.shaped[::-1]][::-1]
        pages = np.arange(len(series)).reshape([side for _, side in axes])[*(span for span, _ in axes)]
        earlier, self.recent = self.recent, {}
        block = np.empty((pages.size, *lengths(within)), series.dtype)
        for place, page in zip(block, pages.flat, strict=True):
            with _opened(self.page(int(page))):
                self._fill(place, int(page), within, earlier)
        return block.reshape(lengths(spans))

    def _is_whole(self, page: Any) -> bool:
        if page is None or min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(self.grid):
            return False
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        return max(ends) <= page.parent.filehandle.size

    def _fill(self, block: np.ndarray, number: int, spans: Sequence[slice], earlier: dict) -> None:
        page = self.page(number)
        if self.by_gdal:
            with maps.open_dataset(f"GTIFF_DIR:off:{page.offset}:{page.parent.filehandle.path}") as dataset:
                planar = self.keyframe.shaped[0] > 1
                bands = spans[0 if planar else 4]
                read = dataset.read([*range(bands.start + 1, bands.stop + 1)], window=maps.spans(spans[2:4]))
            block[:] = read[:, None, ..., None] if planar else read.transpose(1, 2, 0)
            return
        if block.shape == self.keyframe.shaped:
            block[:] = page.asarray(squeeze=False, maxworkers=1)
            return
        block[:] = self.keyframe.nodata  # a sparse file leaves segments out
        steps = zip(spans, self.segment, strict=True)
        for cell in product(*(range(span.start // step, ceil_div(span.stop, step)) for span, step in steps)):
            key = number, int(np.ravel_multi_index(cell, self.grid))
            self.recent[key] = segment = earlier[key] if key in earlier else self._decode(page, key[1])
            if segment is not None:
                offsets = [i * step - s.start for i, step, s in zip(cell, self.segment, spans, strict=True)]
                place = block[*(slice(max(offset, 0), None) for offset in offsets)]
                part = segment[None][*(slice(max(-offset, 0), None) for offset in offsets)]
                shared = tuple(map(slice, np.minimum(place.shape, part.shape)))
                place[shared] = part[shared]

    def _decode(self, page: Any, index: int) -> np.ndarray | None:
        place = slice(index, index + 1)
        ((data, _),) = page.parent.filehandle.read_segments(
            page.dataoffsets[place], page.databytecounts[place]
        )
        return self.keyframe.decode(
            data, index, jpegtables=page.jpegtables, jpegheader=self.keyframe.jpegheader
        )[0]


@contextmanager
def _opened(page: Any) -> Iterator[None]:
    """The other files of a set stay closed between reads, since there may be thousands."""
    if page is None:
        raise ValueError("one of its pages is missing")
    file = page.parent.filehandle
    if not file.closed:
        yield
        return
    file.open()
    try:
        yield
    finally:
        file.close()
