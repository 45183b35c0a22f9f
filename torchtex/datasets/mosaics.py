"""Mosaics on disk: `NN/image.png`, `NN/truth.png` and one sample per class in `NN/train/`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from torchtex.datasets.folders import Folder
from torchtex.files.atomic import write_atomically
from torchtex.files.folders import check_same_size, find_files
from torchtex.files.images import read_image
from torchtex.files.masks import read_mask


class Mosaic(NamedTuple):
    """A `(C, H, W)` image, its `(H, W)` truth, and for each class i a `(C, h, w)` training `samples[i]`."""

    image: Tensor
    truth: Tensor
    samples: list[Tensor]


class MosaicFolder(Dataset):
    """Items are `Mosaic`s, or `transform(mosaic)`. Samples, sorted by name, give the classes."""

    def __init__(self, root: Folder, *, transform: Callable[[Mosaic], Any] | None = None) -> None:
        self.folders = sorted(p for p in Path(root).iterdir() if p.is_dir() and not p.name.startswith("."))
        self.transform = transform
        if not self.folders:
            raise FileNotFoundError(f"{root} holds no mosaic: folders with image.png, truth.png and train/")
        for folder in self.folders:
            for name in "image.png", "truth.png", "train":
                (folder / name).stat()

    def __len__(self) -> int:
        return len(self.folders)

    def __getitem__(self, index: int) -> Any:
        folder = self.folders[index]
        image, truth = read_image(folder / "image.png"), read_mask(folder / "truth.png")
        check_same_size(folder / "image.png", image, folder / "truth.png", truth)
        samples = [read_image(path) for path in find_files(folder / "train")]
        if truth.max() >= len(samples):
            raise ValueError(
                f"{folder / 'truth.png'} holds class {int(truth.max())}, "
                f"but {folder / 'train'} has samples of classes 0 to {len(samples) - 1}"
            )
        mosaic = Mosaic(image, truth, samples)
        return self.transform(mosaic) if self.transform else mosaic


def save_mosaics(mosaics: Iterable[Mosaic], root: Folder) -> None:
    """Write a suite for `MosaicFolder` into a new or empty folder: 8-bit PNG where exact, else 16-bit."""
    root, suite = Path(root), list(mosaics)
    if root.exists() and any(root.iterdir()):
        raise FileExistsError(f"{root} is not empty; save the mosaics in a new folder")
    files = {}
    for number, (image, truth, samples) in enumerate(suite, 1):
        folder = root / _padded(number, len(suite))
        files[folder / "image.png"] = _encode_image(image)
        files[folder / "truth.png"] = _encode(truth.numpy(force=True), deep=len(samples) > 256)
        for label, sample in enumerate(samples):
            files[folder / "train" / f"{_padded(label, len(samples))}.png"] = _encode_image(sample)
    for path, data in files.items():
        write_atomically(path, data)


def _padded(number: int, count: int) -> str:
    return str(number).zfill(max(2, len(str(count))))


def _encode_image(image: Tensor) -> bytes:
    if len(image) not in (1, 3) or not 0 <= image.min() <= image.max() <= 1:
        raise ValueError(
            "mosaics to save must have 1 or 3 channels in [0, 1], "
            f"got {len(image)} in [{image.min():g}, {image.max():g}]"
        )
    levels = (image.float() * 65535).round().permute(1, 2, 0).numpy(force=True)
    deep = bool((levels % 257).any())
    return _encode(levels if deep else levels / 257, deep)


def _encode(values: np.ndarray, deep: bool) -> bytes:
    import imagecodecs

    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values, np.uint16 if deep else np.uint8)))
