"""What earlier runs left in an output folder, and which inputs it was made from."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from pathlib import Path

from torchtex.files.atomic import write_atomically
from torchtex.runs.records import RECORDS, listed_maps, record
from torchtex.runs.stamps import Stamp, is_edited, read_stamp, set_aside, stamped_results, text_digest


class Earlier:
    def __init__(self, folder: Path) -> None:
        self.folder, self.real = folder, os.path.realpath(folder)
        self.stamps = dict(stamped_results(folder))
        self.known = listed_maps(folder) | self.stamps  # with those that an editor has saved since
        self.by_image: dict[str, list[Path]] = defaultdict(list)
        for path, stamp in self.known.items():
            self.by_image[stamp.image].append(path)
        self.moves: set[tuple[str | None, str | None]] = set()
        self.relative = cache(self._relative)

    def is_in_use(self) -> bool:
        """Whether runs write here. If so, an edited file in a result's place is a correction of it."""
        return bool(self.known)

    def is_edited(self, path: Path) -> bool:
        """A PNG loses its stamp in an editor. Other files have to be read through."""
        return not (path.suffix == ".png" and path in self.stamps) and is_edited(path)

    def is_of(self, stamp: Stamp, now: Stamp) -> bool:
        """Whether a result is of this input: of the same bytes, or of the same file before an edit."""
        return stamp.image == now.image and (stamp.digest == now.digest or self.lies_in(stamp, now.folder))

    def lies_in(self, stamp: Stamp, folder: str | None) -> bool:
        move = stamp.folder, folder
        return stamp.folder == folder or move in self.moves or record(self.folder, "moved", *move).exists()

    def source(self, stamp: Stamp, folder: str | None = None) -> Path:
        """Where a result's input was, or would be in another `folder`."""
        return Path(os.path.normpath(os.path.join(self.real, folder or stamp.folder or "", stamp.image)))

    def find_moves(self, inputs: Iterable[Stamp]) -> None:
        """A folder has moved if, of the names that match, at least half have left it and are unchanged."""
        votes: Counter[tuple[str | None, str | None]] = Counter()
        for now in inputs:
            for stamp in map(self.known.__getitem__, self.by_image.get(now.image, ())):
                if stamp.folder not in (None, now.folder):
                    moved = stamp.digest == now.digest and not self.source(stamp).exists()
                    votes[stamp.folder, now.folder] += 1 if moved else -1
        self.moves = {move for move, lead in votes.items() if lead >= 0}

    def record_moves(self) -> None:
        for move in self.moves:
            _note(record(self.folder, "moved", *move))

    def present(self, searched: Sequence[Path]) -> dict[Path, Stamp]:
        """The results whose inputs are there, or have not been missed in any folder that was `searched`."""
        homes, recorded = [*map(self.relative, searched)], set((self.folder / RECORDS).glob("*"))
        searched = [Path(os.path.realpath(folder)) for folder in searched]

        def is_present(stamp: Stamp) -> bool:
            if stamp.folder is None:
                return True
            places = {
                self.source(stamp, home) for home in (stamp.folder, *homes) if self.lies_in(stamp, home)
            }
            if any(map(os.path.lexists, places)):
                return True
            missed = any(place.is_relative_to(folder) for place in places for folder in searched)
            return not missed and self._absence(stamp) not in recorded

        return {path: stamp for path, stamp in self.known.items() if is_present(stamp)}

    def record_absences(self, present: Container[Path]) -> None:
        """So that their rows do not come back when another folder is searched. The results stay."""
        recorded = {path.name for path in (self.folder / RECORDS).glob("*")}
        for path, stamp in self.known.items():
            if path not in present:
                _note(self._absence(stamp))
            elif text_digest(*_gone(stamp)) in recorded:
                self._absence(stamp).unlink(missing_ok=True)

    def retire(self, now: Stamp, spared: Callable[[Path], bool], planned: Container[Path] = ()) -> None:
        """Set aside the results of an input as it was, and another job's of this kind or `planned` place."""
        for path in self.by_image.get(now.image, ()):
            stamp = self.known[path]
            replaced = stamp.job != now.job and (stamp.kind == now.kind or path in planned)
            outdated = self.is_of(stamp, now) and (stamp.digest != now.digest or replaced)
            # Unless it has been written since the run began.
            if outdated and read_stamp(path) == stamp and not (is_edited(path) or spared(path)):
                set_aside(path)

    def _absence(self, stamp: Stamp) -> Path:
        return record(self.folder, *_gone(stamp))

    def _relative(self, folder: Path) -> str:
        """So that results do not tell where they were made, and a project can move as a whole."""
        real = os.path.realpath(folder)
        same_drive = os.path.splitdrive(real)[0] == os.path.splitdrive(self.real)[0]
        return Path(os.path.relpath(real, self.real) if same_drive else real).as_posix()


def _gone(stamp: Stamp) -> tuple:
    return "gone", stamp.folder, stamp.image, stamp.digest


def _note(fact: Path) -> None:
    if not fact.exists():
        write_atomically(fact, b"")
