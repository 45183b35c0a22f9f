"""Images with masks or several truths, paired by name."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import Dataset

from torchtex.files.folders import check_same_size, pair_by_stem
from torchtex.files.images import read_image
from torchtex.files.matlab import read_bsds_truth
from torchtex.files.raster import Layers
from torchtex.files.spacing import Spacing
from torchtex.files.training import TrainingSet

Folder = str | os.PathLike[str]
Transforms = Callable[[Tensor, Any], tuple[Any, Any]]


class ImageMaskFolder(TrainingSet, Dataset):
    """Items are `(image, mask)`: float `(C, H, W)` and int64 `(H, W)`, with `ignore` turned into -1.

    The files are read and checked as by `torchtex fit`, whose options these are. Volumes give `(C, D, H, W)`
    and `(D, H, W)`, and then `spacing` is theirs. `transforms(image, mask)` returns the pair to use instead.
    `files` lists the pairs of paths.
    """

    def __init__(
        self,
        images: Folder,
        masks: Folder,
        *,
        ignore: int | str | None = None,
        subset: bool = False,
        stack: bool = False,
        spacing: Spacing | str | Sequence[float] | None = None,
        transforms: Transforms | None = None,
    ) -> None:
        if spacing is not None and not (isinstance(spacing, Spacing) and spacing.z):
            text = spacing if isinstance(spacing, str) else ",".join(map(str, spacing))
            spacing = Spacing.parse(text, volume=True)
        layers: Layers | None = "pages" if stack else None
        super().__init__(
            Path(images), Path(masks), ignore=ignore, subset=subset, layers=layers, spacing=spacing
        )
        self.transforms = transforms

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, mask = super().__getitem__(index)
        return self.transforms(image, mask) if self.transforms else (image, mask)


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
