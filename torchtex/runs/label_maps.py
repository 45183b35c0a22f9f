"""Reading back the label maps in an output folder, with whatever people have corrected in them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from torchtex.files.colours import GREY
from torchtex.files.labels import packed
from torchtex.files.pixels import open_raster
from torchtex.files.raster import Decoded, Raster, is_coloured
from torchtex.files.results import Layout
from torchtex.runs.earlier import Earlier
from torchtex.runs.job import TILE_SIDE
from torchtex.runs.records import list_maps
from torchtex.runs.stamps import Stamp

MOST_ADDED_CLASSES = 8  # more new values in a corrected map come from a soft brush


def label_maps(
    folder: Path, searched: Sequence[Path], corrected: Mapping[Path, Stamp], fail: Callable[[Path, str], None]
) -> dict[Path, Stamp]:
    """The maps to tabulate, by image: those whose inputs are not known to be gone, with present counts."""
    earlier = Earlier(folder)
    for path, stamp in corrected.items():  # its classes are as they were, but its pixel size may be new
        earlier.known[path] = earlier.known.get(path, stamp)._replace(spacing=stamp.spacing)
    earlier.record_absences(present := earlier.present(searched))
    stamps = {path: stamp for path, stamp in earlier.known.items() if stamp.areas}
    edited = set(filter(earlier.is_edited, stamps))
    stamps = {path: stamp for path, stamp in stamps.items() if path in edited or path in earlier.stamps}
    list_maps(folder, stamps)
    maps = {}
    for path in sorted(stamps, key=lambda path: (stamps[path].image, path in edited, path)):
        stamp = stamps[path]
        if path in present:
            try:  # of two maps of one image, the last stays
                maps[stamp.image, stamp.digest] = path, _recounted(path, stamp) if path in edited else stamp
            except (ValueError, OSError) as error:
                fail(path, str(error))
    return dict(maps.values())


def open_map(path: Path) -> Raster:
    return open_raster(path, "pages")


def label_values(decoded: Decoded, stamp: Stamp) -> np.ndarray:
    """A map's values, also if an editor has saved them as colours or given them another palette."""
    pixels, palette, unlabelled = decoded.pixels, decoded.palette, stamp.unlabelled or 0
    values = pixels[..., 0]
    if palette is None:
        by_colour = pixels.shape[-1] == 3
    elif stamp.colours:
        by_colour = packed(palette.take(stamp.values, 0, mode="clip")).tolist() != list(stamp.colours)
    else:  # colours on a grey map are only for display
        by_colour = unlabelled > 0xFF or not is_coloured(palette[np.unique(values)]).any()
    if by_colour:
        values = packed(pixels) if palette is None else packed(palette)[values]
        if unlabelled <= 0xFF:
            meanings = {grey * GREY: grey for grey in range(256)}
            if stamp.colours:
                meanings = {0: unlabelled} | dict(zip(stamp.colours, stamp.values, strict=True))
            found, places = np.unique(values, return_inverse=True)
            values = np.array([meanings.get(colour, colour) for colour in found.tolist()])[places]
    return values if decoded.missing is None else np.where(decoded.missing.any(-1), unlabelled, values)


def _recounted(path: Path, stamp: Stamp) -> Stamp:
    with open_map(path) as raster:
        layout = Layout(raster.header.sizes, TILE_SIDE)
        if raster.header.pixels != sum(map(sum, stamp.areas)):
            raise ValueError("it has been edited, and is no longer of its image's size")
        counts = [Counter[int]() for _ in range(math.ceil(len(layout.sizes) / (stamp.slices or 1)))]
        for page in range(len(layout.sizes)):
            for window in layout.windows(page):
                found, pixels = np.unique(label_values(raster.read(page, window), stamp), return_counts=True)
                counts[page // (stamp.slices or 1)].update(
                    dict(zip(map(int, found), pixels.tolist(), strict=True))
                )
    added = sorted({value for count in counts for value in count} - {stamp.unlabelled, *stamp.values})
    if stamp.values and len(added) > MOST_ADDED_CLASSES:
        raise ValueError(f"it has been edited, and {len(added)} of its values are no class; use a hard brush")
    values = [*stamp.values, *added]
    return stamp._replace(
        classes=[*stamp.classes, *(f"0x{value:06X}" if value > 0xFFFF else str(value) for value in added)],
        values=values,
        colours=stamp.colours and [*stamp.colours, *(value if value > 0xFF else -1 for value in added)],
        areas=[[count[value] for value in (stamp.unlabelled or 0, *values)] for count in counts],
        model=f"{stamp.model}, corrected",
    )
