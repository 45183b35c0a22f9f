"""Training data from folders: samples, or images and volumes with masks."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtex.files.colours import Ignore
from torchtex.files.folders import SYSTEM_FOLDERS, find_files
from torchtex.files.masks import Legend, StoredMask, as_mask, check_crisp, mask_pages
from torchtex.files.pairs import Pair, leads, pair_files
from torchtex.files.pixels import decode_pages, open_raster, read_header
from torchtex.files.raster import Header, Layers
from torchtex.files.spacing import Spacing

MOST_SPACING_SPREAD = 2  # between volumes that train one model
FEW_CLASSES, MOST_SPECKLE = 16, 0.4  # past both, a mask changes from pixel to pixel as a photograph does


class Item(NamedTuple):
    pair: Pair
    pages: range

    def __str__(self) -> str:
        whole = len(self.pages) == len(self.pair.header.sizes)
        return str(self.pair.path) if whole else f"{self.pair.path}, page {self.pages.start}"


class TrainingSet:
    """Images `(C, H, W)` with masks `(H, W)`; or if it has a `spacing`, `(C, D, H, W)` with `(D, H, W)`.

    Files that state a voxel depth are volumes, unless `layers` is "pages". Other stacks give an item a page.
    """

    def __init__(
        self,
        images: Path,
        masks: Path,
        *,
        ignore: Ignore = None,
        subset: bool | None = None,
        layers: Layers | None = None,
        spacing: Spacing | None = None,
    ) -> None:
        self.files, self.ignore = pair_files(images, masks, subset), ignore
        pairs = [Pair.of(*paths, layers) for paths in self.files]
        headers = _with_grey_alike({pair.path: pair.header for pair in pairs})
        self.pairs = [pair._replace(header=headers[pair.path]) for pair in pairs]
        self.legend = Legend.of(
            chain.from_iterable(mask_pages(p.mask_path, p.mask.layers) for p in self.pairs)
        )
        self.spacing = spacing or (None if layers == "pages" else _common_spacing(self.pairs))
        self.items = [item for pair in self.pairs for item in self._items(pair)]
        self.checked: set[Path | tuple[Path, range]] = set()

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        (pair, pages), images, masks = self.items[index], [], []
        if pair.path not in self.checked:
            pair.check()
            pair.check_orientation()
        with (
            open_raster(pair.path, pair.header.layers) as raster,
            open_raster(pair.mask_path, pair.mask.layers) as drawn,
        ):
            for page in pages:
                images.append(torch.from_numpy(raster.read(page).floats()))
                mask = as_mask(pair.mask_path, drawn.read(page))
                if (pair.path, pages) not in self.checked:
                    _check_drawn(mask, images[-1])
                    check_crisp(mask)
                masks.append(self.legend.labels(mask, self.ignore))
        self.checked |= {pair.path, (pair.path, pages)}
        return (torch.stack(images, 1), torch.stack(masks)) if self.spacing else (images[0], masks[0])

    def _items(self, pair: Pair) -> Iterator[Item]:
        header, count = pair.header, len(pair.header.sizes)
        if self.spacing and count > 1 and not header.has_slices:
            raise ValueError(
                f"{pair.path} is no volume, since its pages are times or differ in size; "
                "leave out --spacing, or pass --stack for a 2-D model"
            )
        depth = header.page_shape[-1] if self.spacing and count > 1 else 1
        return (Item(pair, range(start, start + depth)) for start in range(0, count, depth))


def read_samples(folder: Path, layers: Layers | None = None) -> dict[str, dict[str, Tensor]]:
    """Each class's images, in order of name. A class is a file in `folder`, or a folder of files."""
    classes: dict[str, dict[str, Tensor]] = {}
    headers = {path: read_header(path, layers) for path in filter(leads, find_files(folder))}
    for path, header in _with_grey_alike(headers).items():
        pages = [torch.from_numpy(page.floats()) for page in decode_pages(path, header.layers)]
        names = [f"{path}, page {index}" for index in range(len(pages))] if len(pages) > 1 else [str(path)]
        classes.setdefault(path.relative_to(folder).parts[0], {}).update(zip(names, pages, strict=True))
    for entry in folder.iterdir():
        if (
            entry.is_dir()
            and entry.name not in (*classes, *SYSTEM_FOLDERS)
            and not entry.name.startswith(".")
        ):
            raise ValueError(f"class {entry.name} has no pixels: {entry} holds no image")
    return classes


def _with_grey_alike(headers: dict[Path, Header]) -> dict[Path, Header]:
    """Beside grey images, those saved in colour are grey too, if only their captions are coloured."""
    if {header.bands for header in headers.values()} == {1, 3}:
        with suppress(ValueError):
            return headers | {path: read_header(path, "grey") for path in headers if headers[path].bands == 3}
    return headers


def _common_spacing(pairs: list[Pair]) -> Spacing | None:
    """The volumes' median spacing, or None if there is no volume."""
    stated = {p.path: p.header.spacing for p in pairs if p.header.is_volume and p.header.spacing}
    if not stated:
        return None
    first, spacing = next(iter(stated.items()))
    for path, header, *_ in pairs:
        if path not in stated and len(header.sizes) > 1:
            raise ValueError(
                f"{first} states a voxel depth but {path} does not; give --spacing, or --stack for a "
                "2-D model"
            )
        if path in stated and spacing.stretch(stated[path]) > MOST_SPACING_SPREAD:
            raise ValueError(
                f"{first} has a voxel spacing of {spacing} but {path} has {stated[path]}; resample them "
                "alike, or give the --spacing of all"
            )
    spacings = [one.to(spacing.unit) for one in stated.values() if one.unit and spacing.unit] or [spacing]
    z, y, x = np.median([one.sides for one in spacings], 0).tolist()
    return Spacing(y, x, spacing.unit, z)


def _check_drawn(mask: StoredMask, image: Tensor) -> None:
    """Strokes painted on the image itself would make a class of each of its levels."""
    values = mask.without_table().shown
    if len(values.unique_consecutive().unique()) <= FEW_CLASSES:
        return
    present, counts = values.unique(return_counts=True)
    drawn = values != present[counts.argmax()]  # single labelled pixels on a blank are no speckle
    changes = (values[:, 1:] != values[:, :-1])[drawn[:, 1:] & drawn[:, :-1]]
    speckled = changes.sum() > max(MOST_SPECKLE * len(changes), FEW_CLASSES * len(present))
    copied = ((values & 0xFF) == (255 * image[-1]).round())[drawn]  # a colour's last byte is its blue
    if speckled or copied.float().mean() > 0.5:
        raise ValueError(
            f"{mask.path} holds {len(present)} values, and looks like the image itself; each would become a "
            "class. Draw the strokes on a layer of their own, and save that alone"
        )
