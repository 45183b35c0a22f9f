"""Saved per-image counts, named by everything that they depend on, so that none can go stale."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from torchtex._version import RESULTS_VERSION
from torchtex.evaluation.scorers import Scorer
from torchtex.files.atomic import write_atomically
from torchtex.files.folders import files_of, is_tiff
from torchtex.files.maps import sidecars
from torchtex.files.pixels import read_header
from torchtex.metrics.counts import Counts


def score_once(scorer: Scorer, result: Path, truth: Path, folder: Path) -> Any:
    """`scorer(result, truth)`, from `folder` if this code has scored these bytes with these options."""
    key = _key(scorer, result, truth)
    entry = folder / f"{key}.npz"
    try:
        with entry.open("rb") as file, np.load(file) as arrays:
            return _restore(scorer.counts, arrays)
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):  # absent or damaged
        counts = scorer(result, truth)
    if _key(scorer, result, truth) == key:  # neither file changed while it was scored
        buffer = io.BytesIO()
        np.savez(buffer, **dict(_flatten(counts)))
        write_atomically(entry, buffer.getvalue())
    return counts


def _key(scorer: Scorer, *paths: Path) -> str:
    contents = [(path.suffix, _content(path)) for path in paths]
    return _digest(repr((RESULTS_VERSION, scorer, contents)).encode())


def _content(path: Path) -> list[tuple[str, str]]:
    """Of all the files that make an image."""
    files = [*files_of(path), *sidecars(path), *(read_header(path).parts if is_tiff(path) else ())]
    return [(str(file).removeprefix(str(path)), _digest(file.read_bytes())) for file in files]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _flatten(counts: Counts) -> Iterator[tuple[str, Any]]:
    for name, value in ((entry.name, getattr(counts, entry.name)) for entry in fields(counts)):
        if isinstance(value, Counts):
            yield from ((f"{name}.{inner}", array) for inner, array in _flatten(value))
        else:
            yield name, value


def _restore(kind: Any, arrays: Any, prefix: str = "") -> Any:
    values = {}
    for entry in fields(kind):
        if issubclass(entry.type, Counts):  # type: ignore[arg-type]
            values[entry.name] = _restore(entry.type, arrays, f"{prefix}{entry.name}.")
        else:
            array = arrays[prefix + entry.name]
            values[entry.name] = array if array.ndim else array.item()
    return kind(**values)
