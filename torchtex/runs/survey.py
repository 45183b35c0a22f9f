"""What a run has before it: the inputs, their headers, and earlier results. PyTorch is not needed yet."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from torchtex._progress import progress_bar
from torchtex.files.folders import is_zarr
from torchtex.files.pixels import read_header
from torchtex.files.raster import Header, Layers
from torchtex.files.spacing import Spacing
from torchtex.runs import ranks
from torchtex.runs.earlier import Earlier
from torchtex.runs.naming import is_folder, name_outputs
from torchtex.runs.parallel import chunks, ordered_map
from torchtex.runs.stamps import OVERLAYS, RESULT, Stamp, file_digest, input_digest

READERS, FILES_A_READ = 4, 64


class Source(NamedTuple):
    path: Path
    header: Header
    digest: str  # empty unless it has earlier results to compare with


class Survey:
    """`inputs` are all the files, and `sources` are the readable ones in this rank's share, with every Zarr.

    `folders` has one for the `RESULT`, and perhaps for other outputs. `regions` holds no inputs.
    `spacing` replaces the files' own.
    """

    def __init__(
        self,
        inputs: Iterable[Path],
        folders: Mapping[str, Path | None],
        *,
        regions: Path | None,
        layers: Layers | None,
        spacing: Spacing | None,
        shared: bool,
        progress: bool,
        on_error: Callable[[Exception], object],
    ) -> None:
        given, self.folders = list(inputs), _checked_folders(folders)
        self.output, self.layers, self.spacing = self.folders[RESULT], layers, spacing
        self.progress, self.on_error = progress and not ranks.local_rank(), on_error
        self.passed_over: Counter[str] = Counter()
        self.names = name_outputs(given, [*self.folders.values(), *filter(None, [regions])], self.passed_over)
        self.inputs, self.searched = list(self.names), list(filter(is_folder, given))
        self.earlier = {output: Earlier(folder) for output, folder in self.folders.items()}
        self.failed: dict[Path, str] = {}
        self.rank, self.ranks = ranks.rank_and_count() if shared else (0, 1)
        self.share = set(self.inputs[self.rank :: self.ranks])
        self.sources = self._read_headers(
            [path for path in self.inputs if path in self.share or is_zarr(path)]
        )
        for output, earlier in self.earlier.items():
            earlier.find_moves(self.stamp(path, digest, output) for path, _, digest in self.sources if digest)

    def stamp(self, path: Path, digest: str, output: str = RESULT) -> Stamp:
        """What an input's stamp says of the input itself."""
        name = self.names[path][0]
        folder = self.earlier[output].relative(path.parents[name.count("/")])
        return Stamp(name, digest, job="", kind="", folder=folder)

    def fail(self, path: Path, cause: str) -> None:
        if path in self.failed:
            return
        self.failed[path] = message = cause if str(path) in cause else f"{path}: {cause}"
        with tqdm.external_write_mode():
            self.on_error(ValueError(message))

    def is_input(self, path: Path) -> bool:
        return path.exists() and os.path.realpath(path) in self._real_inputs

    def has_results(self, path: Path) -> bool:
        return any(self.names[path][0] in earlier.by_image for earlier in self.earlier.values())

    @cached_property
    def _real_inputs(self) -> set[str]:
        return set(map(os.path.realpath, self.inputs))

    def _read_headers(self, paths: Sequence[Path]) -> list[Source]:
        sources, bar = [], progress_bar("checking", len(paths), "files", self.progress, delay=1)
        with ThreadPoolExecutor(READERS) as threads, bar:
            groups = chunks(paths, FILES_A_READ)
            found = ordered_map(threads, lambda group: [*map(self._read, group)], groups, READERS)
            for path, source in zip(paths, chain.from_iterable(found), strict=True):
                if not isinstance(source, Source):
                    if path in self.share:
                        self._refuse(path, source)
                elif path == next((part for part in source.header.parts if part in self.names), path):
                    sources.append(source)
                else:  # the first file of its set stands for all
                    self._retire(path, digest="")
                bar.update()
        return sources

    def _read(self, path: Path) -> Source | str:
        try:
            header = read_header(path, self.layers)
            return Source(path, header, input_digest(path, header) if self.has_results(path) else "")
        except ValueError as error:
            return str(error)
        except OSError as error:
            return f"cannot read {path}: {error.strerror}"

    def _refuse(self, path: Path, cause: str) -> None:
        self.fail(path, cause)
        if self.has_results(path) and (path.is_file() or path.is_dir()):
            with suppress(PermissionError):  # then the input may be as it was
                self._retire(path, file_digest(path))

    def _retire(self, path: Path, digest: str) -> None:
        for output, earlier in self.earlier.items():
            earlier.retire(self.stamp(path, digest, output), spared=self.is_input)


def _checked_folders(given: Mapping[str, Path | None]) -> dict[str, Path]:
    folders = {output: folder for output, folder in given.items() if folder is not None}
    for folder in folders.values():
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"{folder} is a file, but results go in a folder")
    for first, second in combinations(folders, 2):
        outer, inner = sorted(folders[output].resolve() for output in (first, second))
        if inner == outer or (OVERLAYS in (first, second) and inner.is_relative_to(outer)):
            both = f"the {second} {folders[second]} and the {first} {folders[first]}"
            raise ValueError(f"{both} must lie outside each other")
    return folders
