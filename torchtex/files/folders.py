"""Finding the images in folders, pairing them by name, and naming their outputs."""

import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
SYSTEM_FOLDERS = "$RECYCLE.BIN", "@eaDir", "System Volume Information", "__MACOSX", "lost+found"


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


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
        twin = files.setdefault(_composed(path.relative_to(folder).with_suffix("")), path)
        if twin != path:
            raise ValueError(f"{twin} and {path} share a stem, so they cannot be paired; rename one")
    return files


def _composed(name: Path | str) -> str:
    """A name from macOS may spell an accent apart from its letter."""
    return unicodedata.normalize("NFC", str(name))


def _folded(name: Path | str) -> str:
    """The same for all the names that are one file on macOS or Windows."""
    return _composed(name).casefold()


def name_outputs(
    inputs: Iterable[Path], folders: Sequence[Path], source_of: Callable[[Path], str | None]
) -> dict[Path, tuple[str, str]]:
    """Each input image's path within its folder, and the stem of its results in the output `folders`.

    Inputs that share a stem, in any letter case, keep their suffix (`a.jpg.png`). `source_of` names the image
    that a result was made from. Results that lie in the same input folder as their images are no inputs.
    """
    names: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise FileNotFoundError(f"{given} does not exist")
        if not given.is_dir():
            names[given] = Path(given.name)
            continue
        names |= {path: path.relative_to(given) for path in _inputs_in(given, folders, source_of)}
    if not names:
        raise ValueError("there is no image among the inputs, apart from the output folder's own")

    suffixes = defaultdict(set)
    for name in names.values():
        suffixes[_folded(name.with_suffix(""))].add(name.suffix)
    named: dict[Path, tuple[str, str]] = {}
    owners: dict[str, Path] = {}
    for path, name in names.items():
        bare = name.with_suffix("")
        stem = (name if len(suffixes[_folded(bare)]) > 1 else bare).as_posix()
        if (owner := owners.setdefault(stem if sys.platform == "linux" else _folded(stem), path)) != path:
            raise ValueError(f"{owner} and {path} would both be written to {folders[0] / stem}.*")
        named[path] = name.as_posix(), stem
    return named


def _inputs_in(given: Path, folders: Sequence[Path], source_of: Callable[[Path], str | None]) -> list[Path]:
    real, outputs = given.resolve(), [folder.resolve() for folder in folders]
    nested = [given / folder.relative_to(real) for folder in outputs if real in folder.parents]

    def is_result(path: Path) -> bool:
        if (name := source_of(path)) is None:
            return False
        return real in outputs or (given / name != path and (given / name).exists())

    return [
        path for path in find_files(given) if not (any(map(path.is_relative_to, nested)) or is_result(path))
    ]


def check_same_size(first_path: Path, first: "Tensor", second_path: Path, second: "Tensor") -> None:
    if first.shape[-2:] != second.shape[-2:]:
        sizes = ["{} x {}".format(*tensor.shape[-2:]) for tensor in (first, second)]
        raise ValueError(f"{first_path} is {sizes[0]} (rows x columns) but {second_path} is {sizes[1]}")
