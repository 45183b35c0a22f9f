"""What GDAL knows of a raster: where it lies, which of its pixels are valid, and some rare encodings."""

import math
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from torchtex.files.raster import Header, Placement, Window
from torchtex.files.spacing import Spacing

GEOTAGS = 33550, 33922, 34264, 34735, 34736, 34737, 50844  # GeoTIFF's, and a satellite camera's model
EARTH_RADIUS = 6378137
_OPENING = threading.Lock()  # the filters of warnings belong to the whole process


def sidecars(path: Path) -> tuple[Path, ...]:
    """The files in which GIS programs keep a raster's no-data value, its mask, or its place on the map."""
    stem, end = os.path.splitext(path)
    worlds = f"{end[:2]}{end[-1:]}w", f"{end}w", ".wld"
    ends = {f"{end}.aux.xml", f"{end}.msk", *map(str.lower, worlds), *map(str.upper, worlds)}
    return tuple(Path(stem + end) for end in sorted(ends) if os.access(stem + end, os.F_OK))


def geotags(page: Any) -> tuple[tuple[Any, ...], ...]:
    """Text stays as its bytes, since other tags point into it."""
    tags = [page.tags[code] for code in GEOTAGS if code in page.tags]
    values = [tag.astuple()[3] if tag.dtype == 2 else tuple(np.ravel(tag.value).tolist()) for tag in tags]
    return tuple(
        (tag.code, int(tag.dtype), tag.count, value, True) for tag, value in zip(tags, values, strict=True)
    )


def open_dataset(name: Path | str) -> Any:
    import rasterio

    return _quietly(rasterio.open, name)


class Map:
    """A file as GDAL sees it, with its sidecars."""

    def __init__(self, path: Path) -> None:
        self.dataset = dataset = open_dataset(path.absolute())
        self.close = dataset.close
        flags = [{flag.name for flag in band} for band in dataset.mask_flag_enums]
        # A value that all bands share is found without decoding twice. GDAL takes infrared for alpha too.
        shared = {"per_dataset", "nodata"} not in flags and len(set(map(str, dataset.nodatavals))) == 1
        self.no_data = dataset.nodata if shared else None
        plain = {"all_valid", "alpha", *["nodata"] * shared}
        self.masked = any(plain.isdisjoint(band) for band in flags)
        self.one_mask = "per_dataset" in flags[0]

    def described(self, header: Header) -> Header:
        dataset, names = self.dataset, self.dataset.descriptions[: header.bands]
        header = header._replace(
            band_names=names if all(names) and len(names) == header.bands else header.band_names,
            may_lack_data=header.may_lack_data or self.masked or self.no_data is not None,
            no_data=header.no_data if self.no_data is None else self.no_data,
        )
        placed = not dataset.transform.is_identity
        if header.sidecars and (placed or dataset.gcps[0]):
            header = header._replace(geotags=self._as_geotags())
        if placed:
            a, b, c, d, e, f = dataset.transform[:6]
            placement = Placement(((a, b, 0, c), (d, e, 0, f)), dataset.crs.wkt if dataset.crs else "")
            header = header._replace(placement=placement, spacing=self._spacing())
        return header._replace(kind="GeoTIFF") if header.geotags else header

    def gaps(self, pixels: np.ndarray, window: Window) -> list[np.ndarray]:
        """What is missing among `pixels`, which lie at `window` of the raster as it is stored."""
        with np.errstate(over="ignore"):
            gaps = [] if self.no_data is None else [pixels == self.no_data]
        if self.masked:
            bands = [*range(1, 2 if self.one_mask else pixels.shape[2] + 1)]
            gaps.append(self.dataset.read_masks(bands, window=spans(window)).transpose(1, 2, 0) == 0)
        return gaps

    def _spacing(self) -> Spacing | None:
        dataset, crs = self.dataset, self.dataset.crs
        if not crs or crs.is_geographic or crs.units_factor[0] == "unknown":  # degrees are not a length
            return None
        across, down = (side * crs.units_factor[1] for side in dataset.res)
        # The metres of web maps are true only at the equator.
        northing = dataset.xy(dataset.height / 2, dataset.width / 2)[1] if "Pseudo-Mercator" in crs.wkt else 0
        stretch = math.cosh(northing / EARTH_RADIUS)
        return Spacing.of((down / stretch, "m"), (across / stretch, "m"))

    def _as_geotags(self) -> tuple[tuple[Any, ...], ...]:
        from rasterio.io import MemoryFile

        (points, system), crs = self.dataset.gcps, self.dataset.crs
        place = (
            {"gcps": points, "crs": system} if points else {"transform": self.dataset.transform, "crs": crs}
        )
        with MemoryFile() as memory:
            _quietly(memory.open, "GTiff", 1, 1, 1, dtype="uint8", **place).close()
            with tifffile.TiffFile(memory) as file:
                return geotags(file.pages.first)


def reprojected(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """`(2, N)` coordinates in another system. They stay as they are if GDAL knows no way between the two."""
    from rasterio import warp

    with suppress(Exception):  # GDAL's errors have no public class
        return np.array(_quietly(warp.transform, source, target, *points))
    return points


def spans(window: Sequence[slice]) -> tuple[tuple[int, int], ...]:
    return tuple((span.start, span.stop) for span in window)


def _quietly(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    import rasterio

    # Otherwise GDAL lists the whole folder for each file.
    with _OPENING, warnings.catch_warnings(), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return call(*arguments, **options)
