"""Finding the images in folders, pairing them by name, and naming their outputs."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from torch import Tensor

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def find_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files under `folder` with one of these suffixes, sorted by name. Hidden ones are passed over."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not found:
        raise FileNotFoundError(f"{folder} holds no file ending in {', '.join(suffixes)}")
    return found


def pair_by_stem(
    first: Path,
    second: Path,
    first_suffixes: Collection[str] = IMAGE_SUFFIXES,
    second_suffixes: Collection[str] = IMAGE_SUFFIXES,
) -> list[tuple[Path, Path]]:
    """Pair the files of two folders by relative path without suffix. A file left over is an error."""
    firsts, seconds = _by_stem(first, first_suffixes), _by_stem(second, second_suffixes)
    for files, others, folder in (firsts, seconds, second), (seconds, firsts, first):
        if alone := [str(path) for stem, path in files.items() if stem not in others]:
            more = f" and {len(alone) - 5} more" if len(alone) > 5 else ""
            raise ValueError(f"{folder} has no file to match {', '.join(alone[:5])}{more}")
    return [(path, seconds[stem]) for stem, path in firsts.items()]


def _by_stem(folder: Path, suffixes: Collection[str]) -> dict[Path, Path]:
    files: dict[Path, Path] = {}
    for path in find_files(folder, suffixes):
        twin = files.setdefault(path.relative_to(folder).with_suffix(""), path)
        if twin != path:
            raise ValueError(f"{twin} and {path} share a stem, so they cannot be paired; rename one")
    return files


def plan_outputs(inputs: Iterable[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    """Map each input image to its output in `folder`, mirroring the folders under the inputs.

    Inputs that share a stem keep their suffix (`a.jpg.png`). No output may land on an input or on another.
    """
    names: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise FileNotFoundError(f"{given} does not exist")
        if not given.is_dir():
            names[given] = Path(given.name)
            continue
        # Results of an earlier run that lie inside an input folder are not inputs.
        nested = given.resolve() in folder.resolve().parents
        for path in find_files(given):
            if not (nested and folder.resolve() in path.resolve().parents):
                names[path] = path.relative_to(given)

    stems = Counter(name.with_suffix("") for name in names.values())
    sources = {path.resolve() for path in names}
    planned: dict[Path, Path] = {}
    for path, name in names.items():
        stem = name.with_suffix("")
        output = folder / f"{stem if stems[stem] == 1 else name}{suffix}"
        if output.resolve() in sources:
            raise ValueError(f"writing {output} would overwrite an input; choose another output folder")
        if planned.setdefault(output, path) != path:
            raise ValueError(f"{planned[output]} and {path} would both be written to {output}")
    return {path: output for output, path in planned.items()}


def check_same_size(first_path: Path, first: Tensor, second_path: Path, second: Tensor) -> None:
    if first.shape[-2:] != second.shape[-2:]:
        sizes = ["{} x {}".format(*tensor.shape[-2:]) for tensor in (first, second)]
        raise ValueError(f"{first_path} is {sizes[0]} (rows x columns) but {second_path} is {sizes[1]}")
