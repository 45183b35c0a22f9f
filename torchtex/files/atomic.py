"""Writing a file whole or not at all, and never over somebody else's."""

import hashlib
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

MARK = "written by torchtex"  # in the metadata of each output, near one of its ends
_MARKED_WITHIN = 1 << 16
_SEAL = b", crc32 "


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. On any failure the old one stays as it was."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{_prefix(target)}{secrets.token_hex(8)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            # NumPy reports a short write with no number.
            raise OSError(
                error.errno, error.strerror or f"cannot write ({error})", os.fspath(path)
            ) from error
        raise


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Clear what killed writers of these paths left. Other files' writers may be at work beside them."""
    prefixes: dict[Path, set[str]] = {}
    for path in paths:
        prefixes.setdefault(path.parent, set()).add(_prefix(path))
    for folder, ours in prefixes.items():
        for partial in folder.glob(".*-*.partial"):
            if partial.name[: partial.name.index("-") + 1] in ours:
                partial.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}-"


def check_replaceable(path: Path) -> None:
    """Refuse to lose a file that torchtex did not write, such as a mask that somebody drew."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    with path.open("rb") as file:
        ends = file.read(_MARKED_WITHIN)
        file.seek(max(size - _MARKED_WITHIN, 0))
        ends += file.read()
        edited = MARK.encode() + _SEAL in ends and _checksum(file, size - 8) != file.read()
    if edited or MARK.encode() not in ends:
        raise foreign(path)


def seal(file: BinaryIO) -> None:
    """Follow a closing mark with a checksum. GIS programs edit a TIFF in place, and leave the mark there."""
    file.write(_SEAL)
    file.write(_checksum(file, file.tell()))


def _checksum(file: BinaryIO, length: int) -> bytes:
    file.seek(0)
    checksum = 0
    for left in range(length, 0, -_MARKED_WITHIN):
        checksum = zlib.crc32(file.read(min(left, _MARKED_WITHIN)), checksum)
    return b"%08x" % checksum


def foreign(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} exists and torchtex did not write it, or it was edited; move it, or choose another output"
    )
