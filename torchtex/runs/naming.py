"""Which files are a run's inputs, and what their results are called."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchtex.files.folders import (
    IMAGE_SUFFIXES,
    composed,
    find_files,
    is_zarr,
    suffix_of,
    walk,
    without_suffix,
)
from torchtex.runs.records import listed_maps
from torchtex.runs.stamps import is_result


def name_outputs(
    inputs: Iterable[Path], folders: Sequence[Path], passed_over: Counter[str]
) -> dict[Path, tuple[str, str]]:
    """Each input image's path within its folder, and the stem of its results in the output `folders`.

    Inputs that share a stem, in any letter case, keep their suffix (`a.jpg.png`).
    The results of runs are inputs only in a folder that holds no other image.
    `passed_over` gains the suffix of each file that is no image.
    """
    names: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise FileNotFoundError(f"{given} does not exist")
        if not is_folder(given):
            names[given] = Path(given.name or given.resolve().name)
            continue
        names |= {path: path.relative_to(given) for path in _inputs_in(given, folders, passed_over)}
    if not names:
        raise ValueError("there is no image among the inputs, apart from the output folder's own")

    suffixes = defaultdict(set)
    for name in names.values():
        suffixes[_folded(without_suffix(name))].add(name.name[len(without_suffix(name).name) :])
    named: dict[Path, tuple[str, str]] = {}
    owners: dict[str, Path] = {}
    for path, name in names.items():
        bare = without_suffix(name)
        stem = (name if len(suffixes[_folded(bare)]) > 1 else bare).as_posix()
        if (owner := owners.setdefault(stem if sys.platform == "linux" else _folded(stem), path)) != path:
            raise ValueError(f"{owner} and {path} would both be written to {folders[0] / stem}.*")
        named[path] = name.as_posix(), stem
    return named


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _inputs_in(given: Path, folders: Sequence[Path], passed_over: Counter[str]) -> list[Path]:
    real, outputs = given.resolve(), [folder.resolve() for folder in folders]
    nested = [given / folder.relative_to(real) for folder in outputs if real in folder.parents]
    paths = []
    for path in sorted(path for path in walk(given) if not any(map(path.is_relative_to, nested))):
        if (suffix := suffix_of(path)) in IMAGE_SUFFIXES:
            paths.append(path)
        else:
            passed_over[suffix] += 1
    if not paths:
        find_files(given)  # which says what a folder must hold
    within = {above for folder in {path.parent for path in paths} for above in (folder, *folder.parents)}
    corrected = {path for folder in within if folder.is_relative_to(given) for path in listed_maps(folder)}
    images = [path for path in paths if not (path in corrected or is_result(path))]
    return images if images or real in outputs else paths


def _folded(name: Path | str) -> str:
    """The same for all the names that are one file on macOS or Windows."""
    return composed(name).casefold()
