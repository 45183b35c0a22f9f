"""Results as OME-Zarr 0.4, the version that most viewers open."""

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from torchtex._tiles import Box
from torchtex.files.arrays import needing_extra, time_and_depth
from torchtex.files.atomic import MARK, foreign, write_atomically
from torchtex.files.folders import files_of
from torchtex.files.labels import as_rgb
from torchtex.files.layout import Style
from torchtex.files.raster import Header
from torchtex.files.spacing import spelt_out

ATTRIBUTES, ARRAY = ".zattrs", "0/.zarray"
CHUNK = {"z": 64, "y": 256, "x": 256}  # at most, where the blocks divide so


class ZarrResult:
    """A result that grows in `folder`, in blocks of these `sides`. It gets its OME metadata last."""

    def __init__(self, folder: Path, source: Header, sides: Sequence[int], style: Style) -> None:
        self.folder, self.source, self.style = folder, source, style
        self.names = [*time_and_depth(source), "y", "x"]
        self.chunks = [
            _divisor(side, CHUNK.get(name, 1)) for name, side in zip(self.names, sides, strict=True)
        ]
        self.array: Any = None

    def write(self, box: Box, block: np.ndarray) -> bool:
        """False if the folder was taken away meanwhile, as by another run that finished first."""
        shape, chunks, spans = self.source.shape, self.chunks, box
        if block.ndim > len(box):
            block = np.moveaxis(block, 0 if self.style.planes else -1, axis := int("t" in self.names))
            shape, chunks = self._with_bands(shape, block.shape[axis]), self._with_bands(chunks, 1)
            spans = self._with_bands(box, slice(None))
        if self.array is None:
            self.array = self._open(shape, chunks, block.dtype)
        self.array[*spans] = block
        return (self.folder / ARRAY).exists()

    def finish(self, path: Path, note: str) -> None:
        """Take the place of `path`, unless somebody else's work is there. That goes beside `folder`."""
        for chunk in self.folder.rglob("*.partial"):  # of killed writers
            chunk.unlink()
        banded = len(json.loads((self.folder / ARRAY).read_bytes())["shape"]) > len(self.names)
        about = self._metadata(self._with_bands(self.names, "c") if banded else self.names)
        seal = None if self.style.planes else _checksum(self.folder)
        about["torchtex"] = {"note": note, "mark": MARK, "crc32": seal}
        check_zarr_replaceable(path)
        write_atomically(self.folder / ATTRIBUTES, json.dumps(about, indent=1).encode())
        with suppress(FileNotFoundError):
            path.rename(self.folder.with_name("replaced"))
        self.folder.rename(path)

    def _with_bands(self, values: Sequence[Any], value: Any) -> Any:
        axis = int("t" in self.names)
        return *values[:axis], value, *values[axis:]

    def _open(self, shape: Sequence[int], chunks: Sequence[int], dtype: np.dtype) -> Any:
        with needing_extra():
            import zarr

        packing: Any = {"id": "blosc", "cname": "zstd", "clevel": 1}
        with suppress(zarr.errors.ContainsArrayError):  # of another rank, or an earlier run
            zarr.create_array(
                self.folder,
                name="0",
                shape=tuple(shape),
                chunks=tuple(chunks),
                dtype=dtype,
                zarr_format=2,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                compressors=packing,
            )
        return zarr.open_array(self.folder / "0", mode="r+")

    def _metadata(self, names: list[str]) -> dict[str, Any]:
        source, style = self.source, self.style
        known = dict(source.native) if source.kind == "Zarr" else {}
        if not known and (spacing := source.spacing):
            sides = zip("xyz", spacing.sides[::-1], strict=False)
            known = {name: (side, spelt_out(spacing.unit), 0.0) for name, side in sides}
        steps, units, origin = zip(*(known.get(name, (1.0, None, 0.0)) for name in names), strict=True)
        axes = [
            {"name": name, "type": {"t": "time", "c": "channel"}.get(name, "space")}
            | ({"unit": unit} if unit else {})
            for name, unit in zip(names, units, strict=True)
        ]
        place = [{"type": "scale", "scale": steps}, {"type": "translation", "translation": origin}]
        datasets = [{"path": "0", "coordinateTransformations": place}]
        about: dict[str, Any] = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}]}
        if style.band_names:
            window = {"min": 0, "max": 1, "start": 0, "end": 1}
            channels = [{"label": name, "color": "FFFFFF", "window": window} for name in style.band_names]
            about["omero"] = {"channels": channels}
        if style.class_names and "c" not in names:
            classes = [{"label-value": value, "name": name} for value, name in style.class_names.items()]
            shown = zip(style.colours, as_rgb([*style.colours.values()]).tolist(), strict=True)
            colours = [{"label-value": value, "rgba": [*colour, 255]} for value, colour in shown]
            about["image-label"] = {"version": "0.4", "properties": classes} | (
                {"colors": colours} if colours else {}
            )
        return about


def zarr_note(path: Path) -> str | None:
    return _ours(path).get("note")


def is_our_zarr(path: Path) -> bool:
    """Whether torchtex wrote it, and nobody has painted in it since."""
    ours = _ours(path)
    return ours.get("mark") == MARK and ours.get("crc32") in (None, _checksum(path))


def check_zarr_replaceable(path: Path) -> None:
    if os.path.lexists(path) and not is_our_zarr(path):
        raise foreign(path)


def _ours(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((path / ATTRIBUTES).read_bytes())["torchtex"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _checksum(folder: Path) -> int:
    """Of the chunks and their names."""
    checksum = 0
    for file in files_of(folder):
        if not file.name.startswith("."):
            checksum = zlib.crc32(file.relative_to(folder).as_posix().encode() + file.read_bytes(), checksum)
    return checksum


def _divisor(side: int, most: int) -> int:
    """A chunk lies within one block, so that two processes never write to it."""
    return next((part for part in range(min(side, most), most // 4, -1) if side % part == 0), side)
