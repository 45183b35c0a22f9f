"""The job that writes one table of texture for many files."""

import copy
import json
import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchtex._arrays import Array, stored_range
from torchtex.features.descriptor import to_grey
from torchtex.files.atomic import MARK, write_atomically
from torchtex.files.folders import find_partners
from torchtex.files.masks import Legend, as_mask, check_crisp
from torchtex.files.pairs import Pair, leads
from torchtex.files.pixels import open_raster
from torchtex.files.raster import Decoded, Header
from torchtex.files.results import Layout
from torchtex.files.spacing import Spacing
from torchtex.runs.areas import common_unit, measure_of, spacing_of, unit_of
from torchtex.runs.earlier import Earlier
from torchtex.runs.job import Job, Part, Scale, Task, own_copy, volume_parts
from torchtex.runs.levels import Levels
from torchtex.runs.pieces import opened, read_part, samples_of
from torchtex.runs.records import ROWS, TABLED, record, table_of
from torchtex.runs.sheets import check_sheet, name_as_text, path_as_text, rounded, write_sheet
from torchtex.runs.stamps import RESULT, Stamp, file_digest, read_stamp
from torchtex.runs.survey import Survey
from torchtex.tables.cooccurrence import Cooccurrence
from torchtex.tables.measures import DEFAULT_FEATURES, Features, listed, measures
from torchtex.tables.table import texture_table


class Measure(Job):
    """One table, by `texture_table`, with a row for each page or volume, or for each of its regions.

    `regions` is a folder of label maps with the images' names. `value_range` is in the files' own values, and
    by default follows the bulk of them. With `grey`, it measures the luma of RGB images.
    """

    noun, correctable, piecewise = "measurements", False, False

    def __init__(
        self,
        regions: str | os.PathLike[str] | None = None,
        *,
        features: Features = DEFAULT_FEATURES,
        levels: int = 32,
        distances: Sequence[int] = (1,),
        value_range: Sequence[float] | None = None,
        grey: bool = False,
    ) -> None:
        chosen = [_own(feature) for feature in listed(features) if feature != "size"]
        checked = measures([*chosen, "size"], levels, distances, value_range, None)
        super().__init__(regions is None, chosen, levels, list(distances), grey)
        self.options: dict[str, Any] = {
            "features": ["size", *chosen],
            "levels": levels,
            "distances": distances,
        }
        self.regions, self.grey, self.stated = None if regions is None else Path(regions), grey, value_range
        self.levelled = any(isinstance(measure, Cooccurrence) for measure in checked)
        self.levels: Levels | None = None
        self.partners: dict[Path, Path] = {}

    def for_inputs(self, survey: Survey) -> Job:
        check_sheet(table_of(survey.output))
        job = copy.copy(self)
        if self.regions is not None:
            if self.regions.resolve() in map(Path.resolve, survey.searched):
                raise ValueError(f"the regions {self.regions} must lie in a folder of their own")
            stems = {stem: path for path, (_, stem) in survey.names.items()}
            job.partners = find_partners(stems, self.regions, leads)
        if self.levelled:
            job.levels = Levels(survey.inputs, survey.layers, job.settled, self.stated)
            job.notes = job.levels.notes()
            job.identify(self.key, job.levels)
        names = {name for name, _ in survey.names.values()}
        for stamp in survey.earlier[RESULT].present(survey.searched).values():
            if stamp.image not in names and not stamp.job.startswith(job.key):
                raise ValueError(
                    f"{table_of(survey.output)} has rows of {stamp.image}, which were measured with other "
                    "options or grey levels; measure all the files together, or choose another output"
                )
        return job

    def settled(self, path: Path, header: Header, spacing: Spacing | None = None) -> Header:
        """A stack is a volume if its file or the user states its depth. `--stack` sets aside the file's."""
        by_page, stated = header.layers == "pages", bool(spacing and spacing.z)
        if self.regions is not None:
            if path not in self.partners:
                raise ValueError(f"{self.regions} has no label map to match it")
            pair = Pair.of(path, self.partners[path], header.layers)
            pair.check()
            header = pair.header
        header = super().settled(path, header, spacing)
        if header.spacing and not (header.has_slices and (stated or not by_page)):
            return header._replace(spacing=header.spacing._replace(z=None))
        return header

    def slices(self, header: Header) -> int | None:
        return header.page_shape[-1] if header.spacing and header.spacing.z else None

    def suffix(self, path: Path, header: Header) -> str:
        return ROWS

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        return plain._replace(
            job=plain.job + (f"-{file_digest(self.partners[path])}" if self.partners else ""),
            spacing=header.spacing or (),
            slices=self.slices(header),
            value_ranges=self.levels.ranges if self.levels else None,
        )

    def layout(self, header: Header) -> Layout:
        return Layout(header.sizes)

    def parts(self, header: Header) -> list[Part]:
        return volume_parts(header, header.shape[-3:], 0) if self.slices(header) else super().parts(header)

    def make(self, task: Task, device: torch.device | None) -> None:
        tables, parts = [], self.parts(task.header)
        with opened(task) as raster:
            if self.levels and self.levels.ranges:
                self.levels.check(samples_of(raster))
            for part, regions in zip(parts, self._regions(task, parts), strict=True):
                image, value_range = self._image(read_part(raster, part))
                table = texture_table(image, regions, value_range=value_range, device=device, **self.options)
                tables.append({name: column.tolist() for name, column in table.items()})
        path, stamp = task.outputs[RESULT]
        write_atomically(path, f"{json.dumps(tables)}\n{stamp}\n{MARK}".encode())

    def conclude(self, survey: Survey) -> None:
        write_sheet(table_of(survey.output), partial(_rows, survey.output, survey.searched))
        write_atomically(record(survey.output, TABLED), b"")

    def _regions(self, task: Task, parts: Sequence[Part]) -> Iterator[Array | None]:
        if not self.partners:
            yield from (None for _ in parts)
            return
        _, _, path, header = Pair.of(task.path, self.partners[task.path], task.header.layers)
        stamp, slices = read_stamp(path), self.slices(task.header)
        with open_raster(path, header.layers) as raster:
            for number, _ in parts:
                pages = range(number * slices, (number + 1) * slices) if slices else [number]
                masks = [as_mask(path, raster.read(page)) for page in pages]
                legend = Legend.of(check_crisp(mask) if mask.lossy else mask for mask in masks)
                labels = torch.stack([legend.labels(mask) for mask in masks])
                if stamp and stamp.unlabelled is not None:
                    labels[labels == stamp.unlabelled] = 0
                yield labels if slices else labels[0]

    def _image(self, decoded: Decoded) -> tuple[Array, Sequence[float] | None]:
        """Integers go as they are stored where they can, so that none is rounded across a level's edge."""
        stored, scale = np.moveaxis(decoded.shown(), -1, 0), Scale.of(decoded)
        greyed = self.grey and len(stored) == 3
        if stored_range(stored) == (scale.offset, scale.offset + scale.divisor) and not greyed:
            if decoded.missing is not None:
                stored = np.ma.array(
                    stored, mask=np.broadcast_to(np.moveaxis(decoded.missing, -1, 0), stored.shape)
                )
            return stored, self.levels.range_of(scale.dtype) if self.levels else None
        image = torch.from_numpy(decoded.floats())
        if greyed:
            image = to_grey(image.flatten(1, -2)[None]).view(1, *image.shape[1:])
        return image, self.levels.scaled(scale) if self.levels else None


def _rows(folder: Path, searched: Sequence[Path]) -> Iterator[Sequence[Any]]:
    """The headings, and then the rows of all the inputs that are not known to be gone."""
    earlier = Earlier(folder)
    stamps = dict(sorted(earlier.present(searched).items(), key=lambda item: item[1].image))
    earlier.record_absences(stamps)
    tables = {path: json.loads(path.read_bytes().partition(b"\n")[0]) for path in stamps}
    columns = dict.fromkeys(name for pages in tables.values() for table in pages for name in table)
    names = [name for name in columns if name not in ("label", "area", "volume")]
    unit = common_unit(stamps.values())
    sizes = sorted({measure_of(stamp) for stamp in stamps.values() if spacing_of(stamp, unit)})
    if tables:
        yield ["image", "page", "label", "pixels", *sizes, *["unit"] * bool(sizes), *map(name_as_text, names)]
    for path, stamp in stamps.items():
        spacing, measure = spacing_of(stamp, unit), measure_of(stamp)
        for page, table in enumerate(tables[path]):
            for row, (label, pixels) in enumerate(zip(table["label"], table[measure], strict=True)):
                real = {measure: rounded(pixels * math.prod(spacing.sides))} if spacing else {}
                values = (table[name][row] if name in table else math.nan for name in names)
                yield [
                    *(path_as_text(stamp.image), page, label, int(pixels)),
                    *map(real.get, sizes),
                    *[unit_of(stamp, unit) if spacing else None] * bool(sizes),
                    *(None if math.isnan(value) else value for value in values),
                ]


def _own(feature: Any) -> Any:
    if isinstance(feature, tuple):
        return tuple(map(_own, feature))
    return own_copy(feature) if isinstance(feature, torch.nn.Module) else feature
