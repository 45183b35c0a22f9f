"""What runs remember of an output folder beyond the stamps, in a hidden folder within it."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from torchtex.files.atomic import write_atomically
from torchtex.runs.stamps import Stamp, text_digest

RECORDS = ".torchtex"
LABEL_MAPS = "label maps.json"
TABLED = "tabled"  # the fact that a table was written from the rows in a folder
ROWS = ".rows"  # the suffix of one input's part of a table


def record(folder: Path, *fact: object) -> Path:
    """The file that stands for a fact. With a file for each, ranks need no lock."""
    return folder / RECORDS / text_digest(*fact)


def listed_maps(folder: Path) -> dict[Path, Stamp]:
    """The label maps as the last run left them. An editor drops the stamp of one that it saves."""
    with suppress(OSError, ValueError, TypeError):
        listed = json.loads((folder / RECORDS / LABEL_MAPS).read_bytes())
        return {folder / name: Stamp(**fields) for name, fields in listed.items()}
    return {}


def list_maps(folder: Path, maps: Mapping[Path, Stamp]) -> None:
    listed = {path.relative_to(folder).as_posix(): stamp.fields() for path, stamp in maps.items()}
    write_atomically(folder / RECORDS / LABEL_MAPS, json.dumps(listed).encode())


def rows_folder(table: Path) -> Path:
    """Where each input's rows of a table are kept. If the table was deleted or moved, it starts afresh."""
    if table.is_dir():
        raise IsADirectoryError(f"{table} is a folder, but measurements go in a table, such as table.csv")
    folder = table.parent / RECORDS / table.name
    if not table.exists() and record(folder, TABLED).exists():
        shutil.rmtree(folder, ignore_errors=True)
    return folder


def table_of(folder: Path) -> Path:
    return folder.parents[1] / folder.name
