"""The table of class areas. It is gathered from the label maps, so it outlasts kills and spans ranks."""

import csv
import hashlib
import io
import secrets
from pathlib import Path

from torchtex.files.atomic import foreign, write_atomically
from torchtex.runs.stamps import stamped_results

TABLE = "areas.csv"
# A CSV has no place for a mark, so an empty file in this folder is named for each table that torchtex writes.
RECEIPTS = ".torchtex"


def check_table(folder: Path) -> None:
    table = folder / TABLE
    if table.exists() and not _receipt(folder, table.read_bytes()).exists():
        raise foreign(table)


def write_table(folder: Path) -> None:
    """A row for each page of each label map in `folder`."""
    table, latest = folder / TABLE, folder / RECEIPTS / "latest"
    write_atomically(latest, secrets.token_bytes(16))
    # We may write over the fuller table of a rank that ends meanwhile. It changes `latest`, so we look again.
    seen = None
    while seen != (seen := latest.read_bytes()):
        text = _gather(folder)
        check_table(folder)
        if text is None:
            table.unlink(missing_ok=True)
        elif not table.exists() or table.read_bytes() != text:
            write_atomically(_receipt(folder, text), b"")
            write_atomically(table, text)


def _receipt(folder: Path, text: bytes) -> Path:
    return folder / RECEIPTS / hashlib.sha256(text).hexdigest()[:32]


def _gather(folder: Path) -> bytes | None:
    stamps = {stamp.image: stamp for _, stamp in sorted(stamped_results(folder)) if stamp.areas}
    if not stamps:
        return None
    names = dict.fromkeys(name for image in sorted(stamps) for name in stamps[image].classes)
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    columns = [f"{unit} {name}" for unit in ("pixels", "share") for name in names]
    table.writerow(["image", "page", *columns, "unlabelled"])
    for image, stamp in sorted(stamps.items()):
        for page, (unlabelled, *counts) in enumerate(stamp.areas):
            pixels, total = dict(zip(stamp.classes, counts, strict=False)), sum(counts)
            areas = [pixels.get(name, 0) for name in names]
            shares = [round(area / total, 6) if total else None for area in areas]
            table.writerow([_as_text(image), page, *areas, *shares, unlabelled])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel needs the mark to read accents


def _as_text(name: str) -> str:
    """A spreadsheet would run "=1+1.png" as a formula. "./=1+1.png" is text, and still the same path."""
    return name if name[0].isalnum() or name[0] == "_" else f"./{name}"
