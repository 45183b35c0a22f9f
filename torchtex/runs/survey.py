"""What a run has before it: the inputs, their headers, and earlier results. PyTorch is not needed yet."""

import os
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from torchtex.files.pixels import read_header
from torchtex.files.raster import Header, Layers
from torchtex.runs import ranks
from torchtex.runs.naming import name_outputs
from torchtex.runs.ordered import ordered_map
from torchtex.runs.progress import progress_bar
from torchtex.runs.stamps import Stamp, file_digest, read_stamp, set_aside, stamped_results

READERS, FILES_A_READ = 4, 64


class Source(NamedTuple):
    path: Path
    name: str  # the path within its input folder
    stem: str  # of its results, within their folders
    header: Header
    digest: str | None  # if it has earlier results to compare with


class Survey:
    """`inputs` are all the files, and `sources` are the readable ones in this rank's share."""

    def __init__(
        self,
        inputs: Iterable[Path],
        output: Path,
        overlays: Path | None,
        *,
        layers: Layers | None,
        shared: bool,
        progress: bool,
        on_error: Callable[[Exception], object],
    ) -> None:
        self.output, self.overlays, self.layers, self.on_error = output, overlays, layers, on_error
        self.progress = progress and not ranks.local_rank()
        folders = _checked_folders(output, overlays)
        names = name_outputs(inputs, folders)
        self.inputs = list(names)
        self.earlier: dict[str, dict[Path, Stamp]] = {}
        for folder in folders:
            for path, stamp in stamped_results(folder):
                self.earlier.setdefault(stamp.image, {})[path] = stamp
        self.failed: dict[Path, str] = {}
        rank, count = ranks.rank_and_count() if shared else (0, 1)
        self.sources = self._read_headers([(path, *names[path]) for path in self.inputs[rank::count]])

    def fail(self, path: Path, cause: str) -> None:
        self.failed[path] = message = cause if str(path) in cause else f"{path}: {cause}"
        with tqdm.external_write_mode():
            self.on_error(ValueError(message))

    def is_input(self, path: Path) -> bool:
        return path.exists() and os.path.realpath(path) in self._real_inputs

    def retire(self, now: Stamp, planned: Container[Path] = ()) -> None:
        """Set aside the results of an input as it was, and another job's of this kind or `planned` place."""

        def is_outdated(path: Path, stamp: Stamp | None) -> bool:
            if stamp is None or stamp.image != now.image:
                return False
            return stamp.digest != now.digest or (
                stamp.job != now.job and (stamp.kind == now.kind or path in planned)
            )

        for path, stamp in self.earlier.get(now.image, {}).items():
            if is_outdated(path, stamp) and is_outdated(path, read_stamp(path)) and not self.is_input(path):
                set_aside(path)

    @cached_property
    def _real_inputs(self) -> set[str]:
        return set(map(os.path.realpath, self.inputs))

    def _read_headers(self, files: list[tuple[Path, str, str]]) -> list[Source]:
        groups = [files[first : first + FILES_A_READ] for first in range(0, len(files), FILES_A_READ)]
        sources, bar = [], progress_bar("checking", len(files), "files", self.progress, delay=1)
        with ThreadPoolExecutor(READERS) as threads, bar:
            found = ordered_map(threads, lambda group: [self._read(*file) for file in group], groups, READERS)
            for (path, name, _), source in zip(files, (one for many in found for one in many), strict=True):
                if isinstance(source, Source):
                    sources.append(source)
                else:
                    self._refuse(path, name, source)
                bar.update()
        return sources

    def _read(self, path: Path, name: str, stem: str) -> Source | str:
        try:
            header = read_header(path, self.layers)
            return Source(path, name, stem, header, file_digest(path) if name in self.earlier else None)
        except ValueError as error:
            return str(error)
        except OSError as error:
            return f"cannot read {path}: {error.strerror}"

    def _refuse(self, path: Path, name: str, cause: str) -> None:
        self.fail(path, cause)
        if name in self.earlier and path.is_file():
            with suppress(PermissionError):  # then the input may be as it was
                self.retire(Stamp(name, file_digest(path), job="", kind=""))


def _checked_folders(output: Path, overlays: Path | None) -> list[Path]:
    folders = [output, overlays] if overlays else [output]
    for folder in folders:
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"{folder} is a file, but results go in a folder")
    if overlays:
        outer, inner = sorted(folder.resolve() for folder in folders)
        if inner.is_relative_to(outer):
            raise ValueError(f"the overlays {overlays} and the output {output} must lie outside each other")
    return folders
