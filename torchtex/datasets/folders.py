"""Images with masks or several truths, paired by name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from torchtex.files.folders import check_same_size, pair_by_stem
from torchtex.files.images import read_image
from torchtex.files.masks import StoredMask, mask_pages
from torchtex.files.matlab import read_bsds_truth

Folder = str | os.PathLike[str]
Transforms = Callable[[Tensor, Any], tuple[Any, Any]]


class ImageMaskFolder(Dataset):
    """Items are `(image, mask)`: float `(C, H, W)` and int64 `(H, W)`, with `ignore` turned into -1.

    `transforms(image, mask)` returns the pair to use instead. `files` lists the pairs of paths.
    """

    def __init__(
        self,
        images: Folder,
        masks: Folder,
        *,
        ignore: int | None = None,
        transforms: Transforms | None = None,
    ) -> None:
        self.files = pair_by_stem(Path(images), Path(masks))
        self.ignore, self.transforms = ignore, transforms
        self._colours: dict[int, tuple[int, Path]] = {}  # of each palette index, where it was first met

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image_path, mask_path = self.files[index]
        image = read_image(image_path)
        stored, *others = mask_pages(mask_path)
        if others:
            raise ValueError(f"{mask_path} is a stack of {1 + len(others)} pages; save each as a file")
        self._check_palette(stored)
        mask = stored.values
        check_same_size(image_path, image, mask_path, mask)
        if self.ignore is not None:
            mask = mask.masked_fill(mask == self.ignore, -1)
        return self.transforms(image, mask) if self.transforms else (image, mask)

    def _check_palette(self, mask: StoredMask) -> None:
        """A palette that was built for each picture, as for a GIF, would mix the classes up."""
        if mask.palette is None:
            return
        for index in mask.values.flatten().bincount().nonzero()[:, 0].tolist():
            colour = int(mask.palette[index])
            first, path = self._colours.setdefault(index, (colour, mask.path))
            if first != colour:
                raise ValueError(
                    f"palette index {index} is 0x{first:06X} in {path} but 0x{colour:06X} in {mask.path}; "
                    "save the masks as grey or RGB, or with one palette"
                )


class BSDS(Dataset):
    """The Berkeley Segmentation Data Set. `root` holds `images/<split>` and `groundTruth/<split>`.

    Items are `(image, truth)`: float `(3, H, W)` and a `BSDSTruth`, or `transforms(image, truth)`.
    """

    def __init__(self, root: Folder, split: str = "test", *, transforms: Transforms | None = None) -> None:
        images, truths = Path(root, "images", split), Path(root, "groundTruth", split)
        self.files = pair_by_stem(images, truths, second_suffixes=[".mat"])
        self.transforms = transforms

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image_path, truth_path = self.files[index]
        image, truth = read_image(image_path), read_bsds_truth(truth_path)
        check_same_size(image_path, image, truth_path, truth.segmentations)
        return self.transforms(image, truth) if self.transforms else (image, truth)
