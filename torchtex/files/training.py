"""Training data from folders: samples, or images with masks."""

from pathlib import Path

import torch
from torch import Tensor

from torchtex.files.folders import SYSTEM_FOLDERS, check_same_size, find_files, pair_by_stem
from torchtex.files.masks import Masks, mask_pages, reconcile
from torchtex.files.pixels import decode_pages, read_header


def read_samples(folder: Path, stack: bool = False) -> dict[str, dict[str, Tensor]]:
    """Each class's images, in order of name. A class is a file in `folder`, or a folder of files."""
    classes: dict[str, dict[str, Tensor]] = {}
    paths = find_files(folder)
    for path in paths:
        classes.setdefault(path.relative_to(folder).parts[0], {}).update(_images(path, stack))
    for entry in folder.iterdir():
        if (
            entry.is_dir()
            and entry.name not in (*classes, *SYSTEM_FOLDERS)
            and not entry.name.startswith(".")
        ):
            raise ValueError(f"class {entry.name} has no pixels: {entry} holds no image")
    return classes


def read_labelled(
    images: Path, masks: Path, stack: bool = False, subset: bool = False
) -> tuple[dict[str, Tensor], Masks]:
    """The images by name, and their masks. Stacks pair page by page."""
    read: dict[str, Tensor] = {}
    stored = []
    for image_path, mask_path in pair_by_stem(images, masks, subset=subset):
        paged = are_stacks(image_path, mask_path, stack)
        pages = _images(image_path, paged)
        for image, mask in zip(pages.values(), mask_pages(mask_path, paged), strict=True):
            check_same_size(mask_path, mask.values, image_path, image)
            stored.append(mask)
        read |= pages
    return read, reconcile(stored)


def are_stacks(path: Path, mask: Path, stack: bool = False) -> bool:
    """Whether to take the layers of a file and its mask as pages. A mask has no bands but colours."""
    header = read_header(mask)
    if header.stackable and header.bands > 1 and not stack:
        coloured = header.bands == 3 and not header.unsure
        stack = not coloured or len(read_header(path).sizes) > 1
    stack = stack or len(header.sizes) > 1
    own, count = (len(read_header(file, "pages" if stack else None).sizes) for file in (path, mask))
    if own != count:
        raise ValueError(f"{path} and {mask} must have as many pages, got {own} and {count}")
    return stack


def _images(path: Path, stack: bool) -> dict[str, Tensor]:
    pages = [torch.from_numpy(page.floats()) for page in decode_pages(path, "pages" if stack else "bands")]
    return {
        f"{path}, page {index}" if len(pages) > 1 else str(path): page for index, page in enumerate(pages)
    }
