"""The range of values that grey levels divide, chosen once for all the files of a run."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from torchtex.files.pixels import open_raster, read_header
from torchtex.files.raster import Decoded, Header, Layers
from torchtex.runs.job import Scale
from torchtex.runs.parallel import spread_over
from torchtex.runs.pieces import samples_of

SAMPLED_FILES, VALUES_A_TILE = 200, 4096
TAILS = 0.005  # the share of values at each end that has no say
ROUNDING = (
    32  # the ends are rounded to about this share of the range, so that a few more files leave it alone
)
MOST_OUTSIDE = 0.9  # the share of a file's values that may lie beyond a chosen range

Range = tuple[float, float]


class Levels:
    """A range for each type of pixel, in the files' own values. A type with none has its whole range."""

    def __init__(
        self,
        paths: Sequence[Path],
        layers: Layers | None,
        settled: Callable[[Path, Header], Header],
        stated: Sequence[float] | None = None,
    ) -> None:
        samples: dict[str, list[np.ndarray]] = defaultdict(list)
        self.stated = stated
        for path in spread_over(paths, SAMPLED_FILES):
            with (
                suppress(ValueError, OSError),  # reported when its turn comes
                open_raster(path, settled(path, read_header(path, layers)).layers) as raster,
            ):
                dtype, values = _sample(samples_of(raster))
                self._check_units(path, dtype)
                samples[dtype].append(values)
        chosen = {dtype: stated or _bulk(np.concatenate(values)) for dtype, values in sorted(samples.items())}
        self.ranges = {dtype: ends for dtype, ends in chosen.items() if ends}

    def __repr__(self) -> str:
        return repr(self.stated or self.ranges)

    def notes(self) -> list[str]:
        return [
            f"the levels of {dtype} files divide {low:g} to {high:g}"
            for dtype, (low, high) in self.ranges.items()
        ]

    def range_of(self, dtype: str) -> Sequence[float] | None:
        return self.stated or self.ranges.get(dtype)

    def scaled(self, scale: Scale) -> Range | None:
        """As `read_image` would scale it."""
        if not (ends := self.range_of(scale.dtype)):
            return None
        low, high = sorted((end - scale.offset) / scale.divisor for end in ends)
        return low, high

    def check(self, samples: Iterable[Decoded]) -> None:
        """Refuse a file that would come out flat."""
        dtype, values = _sample(samples)
        if self.stated or dtype not in self.ranges or not (own := _bulk(values)):
            return
        low, high = self.ranges[dtype]
        if np.mean((values < low) | (values > high)) > MOST_OUTSIDE:
            raise ValueError(
                f"its values lie from {own[0]:g} to {own[1]:g}, but the levels divide {low:g} to {high:g}, "
                "as suits most of the files; state a range that holds all, or run it alone"
            )

    def _check_units(self, path: Path, dtype: str) -> None:
        if self.stated and "int" in dtype and 0 <= self.stated[0] <= self.stated[1] <= 1:
            raise TypeError(
                f"the value range is in the files' own units, but {list(self.stated)} lies within [0, 1] and "
                f"{path} holds {dtype}; multiply it by {np.iinfo(dtype).max}"
            )


def _sample(samples: Iterable[Decoded]) -> tuple[str, np.ndarray]:
    tiles = list(samples)
    return Scale.of(tiles[0]).dtype, np.concatenate([*map(_values, tiles)])


def _values(tile: Decoded) -> np.ndarray:
    values = tile.shown()
    values = values.ravel() if tile.missing is None else values[~np.broadcast_to(tile.missing, values.shape)]
    return values[:: len(values) // VALUES_A_TILE | 1]


def _bulk(values: np.ndarray) -> Range | None:
    """None if the type's own range serves: for 8 bits, flat files, and values that fill half of it."""
    whole = values.dtype.kind != "f"
    if values.itemsize == 1:
        return None
    if whole:  # saturated pixels, and fill that the file does not declare
        limits = np.iinfo(values.dtype)
        values = values[(values != limits.min) & (values != limits.max)]
    if not len(values):
        return None
    low, high = (
        float(np.quantile(values, TAILS, method="higher")),
        float(np.quantile(values, 1 - TAILS, method="lower")),
    )
    if high <= low:
        low, high = float(values.min()), float(values.max())
    top = 2 ** int(high).bit_length() - 1 if whole else 1  # as of a camera with 10, 12 or 14 bits
    if high == low or (low >= 0 and high <= top and high - low >= top / 2):
        return (0, top) if whole and high > low and (limits.min or top < limits.max) else None
    step = 2.0 ** math.floor(math.log2((high - low) / ROUNDING))
    return step * math.floor(low / step), step * math.ceil(high / step)
