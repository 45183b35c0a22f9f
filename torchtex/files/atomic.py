"""Writing a file whole or not at all, and never over somebody else's."""

import os
import secrets
from pathlib import Path

MARK = "written by torchtex"  # in the metadata of each output, near one of its ends
_MARKED_WITHIN = 1 << 16


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace `path` with `data`. On any failure the old file stays as it was."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if partial.exists():
            partial.unlink()


def check_replaceable(path: Path) -> None:
    """Refuse to lose a file that torchtex did not write, such as a mask that somebody drew."""
    if not path.is_file() or not (size := path.stat().st_size):
        return
    with path.open("rb") as file:
        ends = file.read(_MARKED_WITHIN)
        file.seek(max(size - _MARKED_WITHIN, 0))
        if MARK.encode() not in ends + file.read():
            raise FileExistsError(f"{path} exists and torchtex did not write it; choose another output")
