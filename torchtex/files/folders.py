"""Finding the images in folders, and pairing them by name."""

import errno
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

TIFF_SUFFIXES = ".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs", ".scn", ".qptiff", ".bif", ".ndpi"
ARRAY_SUFFIXES = ".nii", ".nii.gz", ".zarr"
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".pgm",
    ".ppm",
    ".webp",
    *TIFF_SUFFIXES,
    *ARRAY_SUFFIXES,
)
ENDING = re.compile(r"([-_. ]|[A-Za-z]{2})[^/\\]+")  # not the last digits of a number
SYSTEM_FOLDERS = "$RECYCLE.BIN", "@eaDir", "System Volume Information", "__MACOSX", "lost+found"


def suffix_of(path: Path) -> str:
    """In lower case. ".nii.gz" counts as one."""
    name = path.name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else os.path.splitext(name)[1]


def without_suffix(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name) - len(suffix_of(path))])


def is_tiff(path: Path) -> bool:
    return suffix_of(path) in TIFF_SUFFIXES


def is_zarr(path: Path) -> bool:
    """A folder that counts as one image file."""
    return suffix_of(path) == ".zarr"


def files_of(path: Path) -> list[Path]:
    """The files that hold an image: those within a Zarr, sorted, or else just itself."""
    if not path.is_dir():
        return [path]
    return sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files under `folder` with one of these suffixes, sorted by name. Hidden ones are passed over."""
    if not folder.is_dir() or is_zarr(folder):
        raise FileNotFoundError(f"{folder} is not a folder" + " of images, but one image" * folder.is_dir())
    found = sorted(path for path in walk(folder) if suffix_of(path) in suffixes)
    if not found:
        raise FileNotFoundError(f"{folder} holds no file ending in {', '.join(suffixes)}")
    return found


def walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Unlike `rglob`, this follows links to folders, and raises at a folder that it may not read."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        try:
            within = entry.is_dir()
        except OSError as error:
            if error.errno == errno.ELOOP:  # a link that leads to itself
                continue
            raise
        path = folder / entry.name
        yield from walk(path, (*above, real)) if within and not is_zarr(path) else [path]


def pair_by_stem(
    first: Path,
    second: Path,
    first_suffixes: Collection[str] = IMAGE_SUFFIXES,
    second_suffixes: Collection[str] = IMAGE_SUFFIXES,
    subset: bool | None = None,
    keep: Callable[[Path], bool] | None = None,
) -> list[tuple[Path, Path]]:
    """Pair the files of two folders by relative path, less the suffix and any ending that all stems share.

    A file left over is an error, unless `subset`. None means that the user has no such option.
    """
    firsts, seconds = _by_stem(first, first_suffixes, keep), _by_stem(second, second_suffixes, keep)
    if not firsts.keys() & seconds.keys():
        seconds = _trimmed(seconds, firsts)
        firsts = _trimmed(firsts, seconds)
    pairs = [(path, seconds[stem]) for stem, path in firsts.items() if stem in seconds]
    lacks = []
    for files, others, folder in (firsts, seconds, second), (seconds, firsts, first):
        if alone := [str(path) for stem, path in files.items() if stem not in others]:
            more = f" and {len(alone) - 5} more" if len(alone) > 5 else ""
            lacks.append(f"{folder} has no file to match {', '.join(alone[:5])}{more}")
    if lacks and not (subset and pairs):
        advice = f"; --subset uses the {len(pairs)} that do pair" if pairs and subset is False else ""
        raise ValueError(", and ".join(lacks) + advice)
    return pairs


def find_partners(stems: Mapping[str, Path], folder: Path, keep: Callable[[Path], bool]) -> dict[Path, Path]:
    """The file in `folder` for each of these files that has one, as `pair_by_stem` would find it."""
    files = {composed(Path(stem)).removesuffix(".ome"): path for stem, path in stems.items()}
    partners = _by_stem(folder, IMAGE_SUFFIXES, keep)
    partners = partners if files.keys() & partners.keys() else _trimmed(partners, files)
    return {path: partners[stem] for stem, path in files.items() if stem in partners}


def _by_stem(folder: Path, suffixes: Collection[str], keep: Callable[[Path], bool] | None) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in filter(keep, find_files(folder, suffixes)):
        twin = files.setdefault(composed(without_suffix(path.relative_to(folder))).removesuffix(".ome"), path)
        if twin != path:
            raise ValueError(f"{twin} and {path} share a stem, so they cannot be paired; rename one")
    return files


def _trimmed(files: dict[str, Path], others: Collection[str]) -> dict[str, Path]:
    """Without the ending, such as "_masks", that all the stems have and that pairs the most of them."""
    shortest = min(files, key=len)
    tails = filter(ENDING.fullmatch, (shortest[start:] for start in reversed(range(len(shortest)))))
    endings = ["", *(tail for tail in tails if all(stem.endswith(tail) for stem in files))]
    ending = max(endings, key=lambda ending: sum(stem.removesuffix(ending) in others for stem in files))
    return {stem.removesuffix(ending): path for stem, path in files.items()}


def composed(name: Path | str) -> str:
    """A name from macOS may spell an accent apart from its letter."""
    return unicodedata.normalize("NFC", str(name))


def check_same_size(first_path: Path, first: "Tensor", second_path: Path, second: "Tensor") -> None:
    if first.shape[-2:] != second.shape[-2:]:
        sizes = ["{} x {}".format(*tensor.shape[-2:]) for tensor in (first, second)]
        raise ValueError(f"{first_path} is {sizes[0]} (rows x columns) but {second_path} is {sizes[1]}")
