"""The table of connected objects. They are found in the written label maps, so corrections count."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from torchtex.files.atomic import signature, write_atomically
from torchtex.files.spacing import Spacing
from torchtex.runs import machine
from torchtex.runs.areas import common_unit, measure_of, spacing_of
from torchtex.runs.label_maps import label_values, open_map
from torchtex.runs.records import record
from torchtex.runs.sheets import name_as_text, path_as_text, rounded
from torchtex.runs.stamps import Stamp

OBJECTS = "objects.csv"
BYTES_A_PIXEL = 28  # the map, its objects' numbers, and the largest one in floats
LENGTHS = {
    "equivalent diameter": "equivalent_diameter_area",
    "major axis": "axis_major_length",
    "minor axis": "axis_minor_length",
    "perimeter": "perimeter_crofton",
}
PLACES = "slice", "row", "column"

Object = dict[str, Any]


def measure_objects(folder: Path, path: Path, stamp: Stamp) -> None:
    """Find and keep the objects of one label map."""
    before, objects, slices = signature(path), [], stamp.slices or 1
    with open_map(path) as raster:
        for page, first in enumerate(range(0, len(raster.header.sizes), slices)):
            shape = slices, *raster.header.sizes[first]
            if (needed := BYTES_A_PIXEL * np.prod(shape, dtype=float)) > machine.free_memory():
                raise ValueError(
                    f"finding its objects takes {needed / 1e9:.1f} GB, which is more than is free"
                )
            values = np.stack([label_values(raster.read(first + z), stamp) for z in range(slices)])
            objects += [
                {"page": page} | one for one in _objects(values if stamp.slices else values[0], stamp)
            ]
    write_atomically(_kept(folder, path, stamp), json.dumps([before, objects]).encode())


def kept_objects(folder: Path, path: Path, stamp: Stamp) -> list[Object] | None:
    """None unless they were found in the map as it is."""
    with suppress(OSError, ValueError):
        before, objects = json.loads(_kept(folder, path, stamp).read_bytes())
        return objects if tuple(before) == signature(path) else None
    return None


def object_rows(folder: Path, maps: Mapping[Path, Stamp]) -> Iterator[Sequence[Any]]:
    """The headings, and then a row for each object. Maps that another rank is yet to measure are left out."""
    stamps = maps.values()
    unit, measures = common_unit(stamps), sorted(set(map(measure_of, stamps)))
    lengths = [name for name in LENGTHS if name != "perimeter" or "area" in measures]
    places = PLACES["volume" not in measures :]
    columns = ["page", "class", "object", "pixels", *measures, *lengths, "unit", *places, "touches edge"]
    yield ["image", *columns]
    for path, stamp in maps.items():
        spacing = spacing_of(stamp, unit)
        ratio = spacing.x / Spacing(*stamp.spacing).x if spacing else 1
        powers = dict.fromkeys(lengths, 1) | {"area": 2, "volume": 3}
        for one in kept_objects(folder, path, stamp) or ():
            one |= {name: rounded(one[name] * ratio**power) for name, power in powers.items() if name in one}
            one |= {"class": name_as_text(one["class"]), "unit": unit if spacing else "pixel"}
            yield [path_as_text(stamp.image), *map(one.get, columns)]


def _kept(folder: Path, path: Path, stamp: Stamp) -> Path:
    return record(folder, "objects", path.relative_to(folder).as_posix(), *stamp.spacing)


def _objects(values: np.ndarray, stamp: Stamp) -> Iterator[Object]:
    """Pixels join at their corners too. The edge is that of the image, or of its data."""
    from scipy import ndimage
    from skimage.measure import label, regionprops

    spacing = Spacing(*stamp.spacing) if stamp.spacing else Spacing(1, 1, "", 1)
    sides = np.array(spacing.sides[-values.ndim :]) / (1 if spacing.unit else spacing.x)
    has_perimeter = len(sides) == 2 and sides[0] == sides[1]
    lengths = {name: key for name, key in LENGTHS.items() if name != "perimeter" or has_perimeter}
    edge = ndimage.maximum_filter(values == stamp.unlabelled, 3, mode="constant", cval=True)
    numbers, count = label(values, stamp.unlabelled, return_num=True, connectivity=values.ndim)
    owners = np.zeros(count + 1, values.dtype)
    owners[numbers] = values
    touching, names = (
        set(np.unique(numbers[edge]).tolist()),
        dict(zip(stamp.values, stamp.classes, strict=False)),
    )
    regions = sorted(
        regionprops(numbers, spacing=tuple(sides), cache=True), key=lambda one: owners[one.label]
    )
    for value, alike in groupby(regions, lambda region: int(owners[region.label])):
        for number, region in enumerate(alike, 1):
            # `centroid` would list every pixel's coordinates, which takes twice the memory of all the rest.
            centroid = region.centroid_local / sides + region.bbox[: values.ndim]
            yield {
                "class": names.get(value, str(value)),
                "object": number,
                "pixels": int(region.num_pixels),
                measure_of(stamp): float(region.area),
                **{column: float(region[key]) for column, key in lengths.items()},
                **dict(zip(PLACES[-values.ndim :], centroid.round(2).tolist(), strict=True)),
                "touches edge": int(region.label in touching),
            }
