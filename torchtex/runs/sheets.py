"""CSV tables for spreadsheets. They are gathered from the results, so they outlast kills and span ranks."""

import csv
import hashlib
import io
import secrets
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from torchtex.files.atomic import foreign, write_atomically
from torchtex.runs.records import RECORDS, record

Rows = Iterable[Sequence[Any]]


def check_sheet(path: Path) -> None:
    if path.exists() and not is_our_sheet(path):
        raise foreign(path)


def is_our_sheet(path: Path) -> bool:
    return path.is_file() and _receipt(path, path.read_bytes()).exists()


def write_sheet(path: Path, gather: Callable[[], Rows]) -> None:
    """`gather` gives the headings and then the rows. With neither, there is no table."""
    latest = record(path.parent, "latest", path.name)
    write_atomically(latest, secrets.token_bytes(16))
    # We may write over the fuller table of a rank that ends meanwhile. It changes `latest`, so we look again.
    seen = None
    while seen != (seen := latest.read_bytes()):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(gather())
        data = text.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel needs the mark to read accents
        check_sheet(path)
        if not text.tell():
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != data:
            write_atomically(_receipt(path, data), b"")
            write_atomically(path, data)


def path_as_text(name: str) -> str:
    """A spreadsheet would run "=1+1.png" as a formula. "./=1+1.png" is text, and still the same path."""
    return name if _is_plain(name) else f"./{name}"


def name_as_text(name: str) -> str:
    return name if _is_plain(name) else f"'{name}"


def rounded(value: float) -> float:
    """To the digits that float32 holds."""
    return float(f"{value:.7g}")


def _is_plain(name: str) -> bool:
    return not name or name[0].isalnum() or name[0] == "_"


def _receipt(path: Path, data: bytes) -> Path:
    """A CSV has no place for a mark, so an empty file is named for each one that torchtex writes."""
    return path.parent / RECORDS / hashlib.sha256(data).hexdigest()[:32]
