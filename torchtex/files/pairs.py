"""A file and its mask: whether their layers are pages, and whether they lie on each other."""

from collections.abc import Collection
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from torchtex.files.folders import IMAGE_SUFFIXES, pair_by_stem
from torchtex.files.maps import reprojected
from torchtex.files.pixels import read_header, settle
from torchtex.files.raster import Header, Layers
from torchtex.files.spacing import Spacing

MOST_SHIFT = 0.51  # pixels: programs differ on whether a position is a pixel's corner or its centre
MOST_STRETCH = 1.01  # spacings are often rounded


class Pair(NamedTuple):
    path: Path
    header: Header
    mask_path: Path
    mask: Header

    @classmethod
    def of(cls, path: Path, mask_path: Path, layers: Layers | None = None) -> Self:
        """A mask has no bands but colours, so it shows whether the layers of both files are pages."""
        header = read_header(path, layers)
        mask = header_as_pages(mask_path, layers == "pages" or len(header.sizes) > 1)
        if not layers and header.stackable and header.bands == len(mask.sizes) > 1:
            header = read_header(path, "pages")
        elif header.unsure:
            try:
                header = settle(path, header, lambda reading: reading.sizes == mask.sizes)
            except ValueError:  # `check` names the shapes
                header = read_header(path, "pages" if len(mask.sizes) > 1 else "bands")
        return cls(path, header, mask_path, mask)

    def check(self) -> None:
        """Refuse a mask whose shape, spacing or place differs from its image's."""
        path, header, mask_path, mask = self
        if (own := len(header.sizes)) != (count := len(mask.sizes)):
            shapes = " and ".join(" x ".join(map(str, one.shape)) for one in (header, mask))
            raise ValueError(
                f"{path} and {mask_path} must have as many pages, got {own} and {count}, in shapes {shapes}"
            )
        for size, other in zip(header.sizes, mask.sizes, strict=True):
            if size != other:
                turned = size == other[::-1] and (header.orientation > 4) != (mask.orientation > 4)
                cause = "; only one of them is turned by an orientation tag" * turned
                sides = ["{} x {}".format(*sides) for sides in (size, other)]
                raise ValueError(
                    f"{path} is {sides[0]} (rows x columns) but {mask_path} is {sides[1]}{cause}"
                )
        self._check_spacing()
        self._check_place()

    def check_orientation(self) -> None:
        """Fiji shows a TIFF as it is stored, and other programs turn it, so its mask may lie either way."""
        (rows, columns), tag = self.header.sizes[0], self.header.orientation
        told_by_shape = tag > 4 and rows != columns
        if self.header.kind != "picture" and tag != 1 and self.mask.orientation == 1 and not told_by_shape:
            raise ValueError(
                f"{self.path} is turned by an orientation tag ({tag}) but {self.mask_path} has none, so it "
                "may lie either way; give the mask that tag if it was drawn in Fiji, or else save the image "
                "upright"
            )

    def _check_spacing(self) -> None:
        own, its = self.header.spacing, self.mask.spacing
        if not (own and own.z and its and its.z) or its == Spacing(1, 1, "", 1):  # which says nothing
            return
        if self.mask.kind == "NIfTI" and own.sides == its.sides:  # one made from an affine has lost its unit
            return
        if own.stretch(its) > MOST_STRETCH:
            raise ValueError(f"{self.path} has a voxel spacing of {own} but {self.mask_path} has {its}")

    def _check_place(self) -> None:
        first, second = self.header.placement, self.mask.placement
        if not (first and second and len(first.matrix) == len(second.matrix)):
            return
        on_map, own = len(first.matrix) == 2, np.array(first.matrix)
        if not on_map and first.system != second.system:
            return
        ends = (0, *self.header.shape)[-3:] if self.header.has_slices else (0, *self.header.sizes[0])
        corners = np.array([*product(*((0, side) for side in ends[::-1]), [1])]).T
        points, what = second.matrix @ corners, "georeferencing" if on_map else "affines"
        if first.system and second.system and first.system != second.system:
            points, what = reprojected(points, second.system, first.system), "coordinate systems"
        distance = np.linalg.norm(own @ corners - points, axis=0).max()
        if (shift := distance / np.linalg.norm(own[:, :2], axis=0).min()) > MOST_SHIFT:
            raise ValueError(
                f"{self.path} and {self.mask_path} differ in their {what}, and lie up to {shift:,.1f} pixels "
                "apart; resample the mask to the image's grid"
            )


def header_as_pages(path: Path, stack: bool = False) -> Header:
    """Several layers are pages, unless the file calls three of them colours. With `stack`, those too."""
    header = read_header(path)
    if header.unsure or (header.stackable and header.bands > 1 and (stack or header.bands != 3)):
        return read_header(path, "pages")
    return header


def pair_files(
    first: Path, second: Path, subset: bool | None = None, suffixes: Collection[str] = IMAGE_SUFFIXES
) -> list[tuple[Path, Path]]:
    return pair_by_stem(first, second, suffixes, suffixes, subset, leads)


def leads(path: Path) -> bool:
    """False for all but the first file of an OME set, which stands for the whole."""
    if ".ome.tif" in path.name.lower():
        with suppress(ValueError):  # reported when it is read
            return path not in read_header(path).parts[1:]
    return True
