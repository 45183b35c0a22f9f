"""Training data from folders: samples, or images with masks."""

from pathlib import Path

from torch import Tensor

from torchtex.files.folders import check_same_size, find_files, pair_by_stem
from torchtex.files.images import read_image
from torchtex.files.masks import read_masks


def read_samples(folder: Path) -> dict[str, dict[Path, Tensor]]:
    """Each class's images, in order of name. A class is a file in `folder`, or a folder of files."""
    classes: dict[str, dict[Path, Tensor]] = {}
    for path in find_files(folder):
        classes.setdefault(path.relative_to(folder).parts[0], {})[path] = read_image(path)
    for entry in folder.iterdir():
        if entry.is_dir() and entry.name not in classes and not entry.name.startswith((".", "__MACOSX")):
            raise ValueError(f"class {entry.name} has no pixels: {entry} holds no image")
    return classes


def read_labelled(images: Path, masks: Path) -> tuple[dict[Path, Tensor], list[Tensor], bool]:
    """The images, their masks, and whether the masks' values are colours."""
    pairs = pair_by_stem(images, masks)
    labels, colours = read_masks([mask_path for _, mask_path in pairs])
    read = {}
    for (image_path, mask_path), mask in zip(pairs, labels, strict=True):
        read[image_path] = read_image(image_path)
        check_same_size(mask_path, mask, image_path, read[image_path])
    return read, labels, colours
