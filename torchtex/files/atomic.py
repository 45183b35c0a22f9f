"""Writing a file whole or not at all, and never over somebody else's."""

import hashlib
import os
import secrets
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

MARK = "written by torchtex"  # in the metadata of each output, near one of its ends
_MARKED_WITHIN = 1 << 16
_SEAL = b", crc32 "

Signature = tuple[int, int, int]


class ForeignFileError(FileExistsError):
    """Writing would lose a file that cannot be made again."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. On any failure the old one stays as it was.

    A marked file does not replace one that somebody saved while it was being written.
    """
    target = Path(os.path.realpath(path))
    before, partial = signature(target), None
    try:
        partial, file = _new_partial(target)
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if signature(target) != before and is_ours(partial) and is_theirs(target):
                raise foreign(Path(path))
            if sys.platform == "win32":  # which moves no open file. Elsewhere, closing would end the lock
                file.close()
            partial.replace(target)
    except BaseException as error:
        if partial:
            with suppress(OSError):
                partial.unlink()
        if isinstance(error, OSError) and not isinstance(error, ForeignFileError):
            # NumPy reports a short write with no number.
            raise OSError(
                error.errno, error.strerror or f"cannot write ({error})", os.fspath(path)
            ) from error
        raise


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Clear what killed writers of these paths left. A writer that is still at work holds a lock."""
    names: dict[str, list[str]] = {}
    for folder, name in map(os.path.split, paths):
        names.setdefault(folder, []).append(name)
    for folder in names:
        partials = list(Path(folder).glob(".*-*.partial"))
        ours = set(map(_prefix, names[folder])) if partials else ()
        for partial in partials:
            if partial.name[: partial.name.index("-") + 1] in ours:
                with suppress(OSError), partial.open("r+b") as file:
                    if sys.platform == "win32":  # which removes no file that its writer has open
                        file.close()
                    if _lock(file):
                        partial.unlink()


def _new_partial(target: Path) -> tuple[Path, BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    while True:
        partial = target.with_name(f"{_prefix(target.name)}{secrets.token_hex(8)}.partial")
        file = partial.open("x+b")
        if _lock(file) and partial.exists():  # another run may clear it before it is locked
            return partial, file
        file.close()


def _prefix(name: str) -> str:
    return f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}-"


def _lock(file: BinaryIO) -> bool:
    """False if another holds the file's lock, which lasts until it closes the file or dies."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other cause is a file system without locks
            return not isinstance(error, BlockingIOError)
    return True


def signature(path: str | os.PathLike[str]) -> Signature | None:
    """What changes when a file is saved. None if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def check_replaceable(path: Path) -> None:
    """Refuse to lose a file that torchtex did not write, such as a mask that somebody drew."""
    if is_theirs(path):
        raise foreign(path)


def is_theirs(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0 and not is_ours(path)


def is_ours(path: Path) -> bool:
    """Whether a file is marked, and unedited as far as a seal can tell."""
    with path.open("rb") as file:
        ends, size = file.read(_MARKED_WITHIN), file.seek(0, 2)
        file.seek(max(size - _MARKED_WITHIN, 0))
        ends += file.read()
        edited = MARK.encode() + _SEAL in ends and _checksum(file, size - 8) != file.read()
    return MARK.encode() in ends and not edited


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


def foreign(path: Path) -> ForeignFileError:
    return ForeignFileError(
        f"{path} exists and torchtex did not write it, or it was edited; move it, or choose another output"
    )
