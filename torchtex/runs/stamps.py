"""What each result was made from. It is kept in the result itself, so the two cannot fall out of step."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torchtex.files.atomic import check_replaceable
from torchtex.files.results import read_note

SUFFIXES = ".png", ".tif", ".npy"
MOST_NAME_BYTES = 255


class Stamp(NamedTuple):
    image: str  # the input's path within its folder
    digest: str  # of the input's bytes
    job: str  # of the model, the options and torchtex's code
    kind: str  # of result. An input has one of each kind in a folder
    # Of a label map:
    unlabelled: int | None = None  # the value that means so
    classes: Sequence[str] = ()
    areas: Sequence[Sequence[int]] = ()  # each page's unlabelled pixels, then each class's up to its last

    def of_overlay(self) -> "Stamp":
        return Stamp(self.image, self.digest, self.job, "overlays")

    def __str__(self) -> str:
        return json.dumps(self, separators=(",", ":"))


def file_digest(path: Path) -> str:
    """Sizes and dates would be quicker to compare, but copying changes them and some edits do not."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_stamp(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError, TypeError):
        return Stamp(*json.loads(read_note(path) or ""))
    return None


def source_of(path: Path) -> str | None:
    stamp = read_stamp(path) if path.suffix in SUFFIXES else None
    return None if stamp is None else stamp.image


def stamped_results(folder: Path) -> Iterator[tuple[Path, Stamp]]:
    """The results that runs wrote to `folder`, but not those of runs into a folder within it."""
    for path in folder.rglob("*"):
        if path.suffix in SUFFIXES and (stamp := read_stamp(path)):
            stem, image = path.with_suffix(""), folder / stamp.image
            if stem in (image, image.with_suffix("")):
                yield path, stamp


def set_aside(path: Path) -> None:
    """Keep a result that is out of date, under a name that no program will take for an answer."""
    aside = path.with_name(f"{path.name}.outdated")
    while len(os.fsencode(aside.name)) > MOST_NAME_BYTES:
        aside = aside.with_name(aside.name[1:])
    check_replaceable(aside)
    path.replace(aside)
