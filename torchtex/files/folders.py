"""Finding the images in folders, and pairing them by name."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

TIFF_SUFFIXES = ".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".scn", ".qptiff", ".bif", ".ndpi"
IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".webp", *TIFF_SUFFIXES
SYSTEM_FOLDERS = "$RECYCLE.BIN", "@eaDir", "System Volume Information", "__MACOSX", "lost+found"


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files under `folder` with one of these suffixes, sorted by name. Hidden ones are passed over."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    found = sorted(path for path in _walk(folder, ()) if path.suffix.lower() in suffixes)
    if not found:
        raise FileNotFoundError(f"{folder} holds no file ending in {', '.join(suffixes)}")
    return found


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[Path]:
    """Unlike `rglob`, this follows links to folders, and raises at a folder that it may not read."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in list(os.scandir(folder)):
            if not entry.name.startswith(".") and entry.name not in SYSTEM_FOLDERS:
                yield from (
                    _walk(folder / entry.name, (*above, real)) if entry.is_dir() else [folder / entry.name]
                )


def pair_by_stem(
    first: Path,
    second: Path,
    first_suffixes: Collection[str] = IMAGE_SUFFIXES,
    second_suffixes: Collection[str] = IMAGE_SUFFIXES,
    subset: bool | None = None,
) -> list[tuple[Path, Path]]:
    """Pair the files of two folders by relative path without suffix.

    A file left over is an error, unless `subset`. None means that the user has no such option.
    """
    firsts, seconds = _by_stem(first, first_suffixes), _by_stem(second, second_suffixes)
    pairs = [(path, seconds[stem]) for stem, path in firsts.items() if stem in seconds]
    for files, others, folder in (firsts, seconds, second), (seconds, firsts, first):
        if (alone := [str(path) for stem, path in files.items() if stem not in others]) and not (
            subset and pairs
        ):
            more = f" and {len(alone) - 5} more" if len(alone) > 5 else ""
            advice = f"; --subset uses the {len(pairs)} that do pair" if pairs and subset is False else ""
            raise ValueError(f"{folder} has no file to match {', '.join(alone[:5])}{more}{advice}")
    return pairs


def _by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in find_files(folder, suffixes):
        twin = files.setdefault(composed(path.relative_to(folder).with_suffix("")), path)
        if twin != path:
            raise ValueError(f"{twin} and {path} share a stem, so they cannot be paired; rename one")
    return files


def composed(name: Path | str) -> str:
    """A name from macOS may spell an accent apart from its letter."""
    return unicodedata.normalize("NFC", str(name))


def check_same_size(first_path: Path, first: "Tensor", second_path: Path, second: "Tensor") -> None:
    if first.shape[-2:] != second.shape[-2:]:
        sizes = ["{} x {}".format(*tensor.shape[-2:]) for tensor in (first, second)]
        raise ValueError(f"{first_path} is {sizes[0]} (rows x columns) but {second_path} is {sizes[1]}")
