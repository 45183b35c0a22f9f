"""Writing a result block by block, from several processes and over several runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from torchtex._tiles import ceil_div, tiles
from torchtex.files.atomic import replacing, write_atomically
from torchtex.files.folders import is_zarr
from torchtex.files.layout import Layout, Style
from torchtex.files.raster import Header, lengths
from torchtex.files.results import clear_waiting, waiting_folder, write_result
from torchtex.files.zarr_results import ZarrResult


class BlockResult:
    """The result at `path`, in blocks of these `sides` along `source.axes`. It appears only when whole.

    `key` stands for all that the blocks depend on, such as the job and the input's digest. Blocks wait in a
    hidden folder beside `path`, and one that was written under the same key, by any process, stays written.

        result = BlockResult(path, header, sides, key, style)
        for index, tile in list(enumerate(tiles(header.shape, sides, halo)))[rank::ranks]:
            if not result.has(index):
                labels = label(raster.read_block(tile.padded).floats())[tile.inner]
                result.write(index, labels, note=json.dumps(counts))
        result.finish(lambda notes: str(stamp))  # each process calls it; one of them succeeds

    A block is shaped as `write_result`'s tiles, with the axes of the pages before its rows.
    """

    def __init__(
        self,
        path: Path,
        source: Header,
        sides: Sequence[int],
        key: str,
        style: Style = Style(),  # noqa: B008
    ) -> None:
        if len(set(source.sizes)) > 1:
            raise ValueError("its pages differ in size, so they are no volume")
        self.path, self.source, self.sides, self.style = path, source, tuple(sides), style
        self.boxes = [tile.core for tile in tiles(source.shape, sides)]
        self.folder = waiting_folder(path, repr((key, source.shape, self.sides)))
        self.zarr = ZarrResult(self.folder / "zarr", source, sides, style) if is_zarr(path) else None

    def has(self, index: int) -> bool:
        return (self.folder / f"{index}.note").exists()

    def write(self, index: int, block: np.ndarray, note: str = "") -> None:
        """`note` is kept with the block for `finish`, as for its counts of each class."""
        box = self.boxes[index]
        if block.shape[self.style.planes :][: len(box)] != lengths(box):
            raise ValueError(f"block {index} must have shape {lengths(box)}, got {block.shape}")
        with suppress(FileNotFoundError):  # another run has finished, and taken the folder
            if self.zarr is None:
                with replacing(self.folder / f"{index}.npy") as file:
                    np.save(file, block)
            elif not self.zarr.write(box, block):
                return
            write_atomically(self.folder / f"{index}.note", note.encode())

    def finish(self, note: Callable[[list[str]], str] = lambda _: "") -> bool:
        """Put the result in its place, with a `note` made from those of the blocks.

        False if a block is missing, or if another process does it.
        """
        indices, taken = range(len(self.boxes)), waiting_folder(self.path)
        if not all(map(self.has, indices)):
            return False
        try:
            self.folder.rename(taken)
        except FileNotFoundError:
            return False
        try:
            text = note([(taken / f"{index}.note").read_text("utf-8") for index in indices])
            if self.zarr:
                ZarrResult(taken / "zarr", self.source, self.sides, self.style).finish(self.path, text)
            else:
                layout = Layout(self.source.sizes)
                write_result(self.path, self._pages(taken), layout, self.source, self.style, lambda: text)
        except BaseException:
            with suppress(OSError):
                taken.rename(self.folder)
            raise
        clear_waiting(self.path)
        return True

    def _pages(self, folder: Path) -> Iterator[np.ndarray]:
        bands = (slice(None),) * self.style.planes
        grid = [*map(ceil_div, self.source.shape, self.sides)]
        indices = np.arange(len(self.boxes)).reshape(grid)
        for page in np.ndindex(self.source.page_shape):
            cell, within = np.divmod(np.array(page, int), np.array(self.sides[:-2], int))
            rows = [
                [np.load(folder / f"{i}.npy", "r")[*bands, *within] for i in row] for row in indices[*cell]
            ]
            yield np.concatenate([np.concatenate(row, len(bands) + 1) for row in rows], len(bands))
