"""Training data from folders: samples, or images with masks."""

from pathlib import Path

from torch import Tensor

from torchtex.files.folders import SYSTEM_FOLDERS, check_same_size, find_files, pair_by_stem
from torchtex.files.images import read_image
from torchtex.files.masks import Masks, read_masks
from torchtex.files.pixels import count_pages


def read_samples(folder: Path) -> dict[str, dict[str, Tensor]]:
    """Each class's images, in order of name. A class is a file in `folder`, or a folder of files."""
    classes: dict[str, dict[str, Tensor]] = {}
    for path in find_files(folder):
        images = classes.setdefault(path.relative_to(folder).parts[0], {})
        images.update((_name(path, page), read_image(path, page)) for page in _pages(count_pages(path)))
    for entry in folder.iterdir():
        if (
            entry.is_dir()
            and entry.name not in (*classes, *SYSTEM_FOLDERS)
            and not entry.name.startswith(".")
        ):
            raise ValueError(f"class {entry.name} has no pixels: {entry} holds no image")
    return classes


def read_labelled(images: Path, masks: Path) -> tuple[dict[str, Tensor], Masks]:
    """The images by name, and their masks. Stacks pair page by page."""
    places = [(*pair, page) for pair in pair_by_stem(images, masks) for page in shared_pages(*pair)]
    _, mask_paths, pages = zip(*places, strict=True)
    read, labelled = {}, read_masks(mask_paths, pages)
    for (image_path, mask_path, page), mask in zip(places, labelled.labels, strict=True):
        read[_name(image_path, page)] = image = read_image(image_path, page)
        check_same_size(mask_path, mask, image_path, image)
    return read, labelled


def shared_pages(path: Path, mask: Path) -> list[int | None]:
    """The pages of a file and its mask, which shows whether unnamed layers are pages. [None] if no stack."""
    count = count_pages(mask, stack=True)
    if (own := count_pages(path, stack=count > 1)) != count:
        raise ValueError(f"{path} and {mask} must have as many pages, got {own} and {count}")
    return _pages(count)


def _pages(count: int) -> list[int | None]:
    return [None] if count == 1 else [*range(count)]


def _name(path: Path, page: int | None) -> str:
    return str(path) if page is None else f"{path}, page {page}"
