"""What each result was made from. It is kept in the result itself, so the two cannot fall out of step."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torchtex.files.atomic import foreign, is_theirs
from torchtex.files.folders import files_of
from torchtex.files.raster import Header
from torchtex.files.results import read_note
from torchtex.files.zarr_results import is_our_zarr
from torchtex.runs.parallel import ordered_map

SUFFIXES = ".png", ".tif", ".npy", ".nii", ".nii.gz", ".zarr", ".rows"
RESULT, PROBABILITIES, OVERLAYS = "output", "probabilities", "overlays"  # each has a folder of its own
MOST_NAME_BYTES = 255
HASHERS = 8  # threads, for the chunks of a Zarr


class Stamp(NamedTuple):
    """Version 0.2 wrote the first seven fields, as a list."""

    image: str  # the input's path within its folder
    digest: str  # of the input's bytes
    job: str  # of the model, the options and the version of torchtex's results
    kind: str  # of result. An input has one of each kind in a folder
    # Of a label map:
    unlabelled: int | None = None  # the value that means so
    classes: Sequence[str] = ()
    areas: Sequence[Sequence[int]] = ()  # each page's unlabelled pixels, then each class's up to its last
    values: Sequence[int] = ()  # of the classes, in the file
    colours: Sequence[int] = ()  # that its palette gives them
    unfamiliar: Sequence[int] = ()  # each page's such pixels
    spacing: Sequence[Any] = ()  # the fields of a `Spacing`
    slices: int | None = None  # in each volume, if volumes take the place of pages
    model: str = ""
    # Of any result:
    folder: str | None = None  # the input's, relative to the output folder
    value_ranges: dict[str, Any] | None = None  # that the grey levels divide, for each type of pixel

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value not in (None, (), [])}

    def __str__(self) -> str:
        return json.dumps(self.fields(), separators=(",", ":"))


def file_digest(path: Path) -> str:
    """Sizes and dates would be quicker to compare, but copying changes them and some edits do not."""
    if path.is_dir():
        files = files_of(path)
        with ThreadPoolExecutor(HASHERS) as threads:
            digests = list(ordered_map(threads, file_digest, files, 2 * HASHERS))
        return text_digest([file.relative_to(path).as_posix() for file in files], digests)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def input_digest(path: Path, header: Header) -> str:
    """Of all the files that an input is read from."""
    first, *others = map(file_digest, (*(header.parts or [path]), *header.sidecars))
    return text_digest(first, *others) if others else first


def text_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def read_stamp(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError, TypeError):
        fields = json.loads(read_note(path) or "")
        return Stamp(**fields) if isinstance(fields, dict) else Stamp(*fields)
    return None


def is_result(path: Path) -> bool:
    return path.name.endswith(SUFFIXES) and read_stamp(path) is not None


def stamped_results(folder: Path) -> Iterator[tuple[Path, Stamp]]:
    """The results that runs wrote to `folder`, but not those of runs into a folder within it."""
    for parent, folders, names in os.walk(folder):
        within = Path(parent).relative_to(folder).as_posix()
        names += [name for name in folders if name.endswith(".zarr")]
        folders[:] = [
            name for name in folders if not name.endswith((".zarr", ".outdated", ".blocks", ".torchtex"))
        ]
        for name in names:
            if name.endswith(SUFFIXES) and (stamp := read_stamp(path := Path(parent, name))):
                place, _, image = stamp.image.rpartition("/")
                if (place or ".") == within and _stem(name) in (image, _stem(image)):
                    yield path, stamp


def is_edited(path: Path) -> bool:
    """Whether somebody's work is in a result's place."""
    return not is_our_zarr(path) if path.is_dir() else is_theirs(path)


def check_unedited(path: Path) -> None:
    if is_edited(path):
        raise foreign(path)


def set_aside(path: Path) -> None:
    """Keep a result that is out of date, under a name that no program will take for an answer."""
    aside = path.with_name(f"{path.name}.outdated")
    while len(os.fsencode(aside.name)) > MOST_NAME_BYTES:
        aside = aside.with_name(aside.name[1:])
    check_unedited(aside)
    with suppress(FileNotFoundError):  # another rank has done it
        if aside.is_dir() and path.exists():
            shutil.rmtree(aside)
        path.replace(aside)


def _stem(name: str) -> str:
    return name[: -len(".nii.gz")] if name.lower().endswith(".nii.gz") else os.path.splitext(name)[0]
