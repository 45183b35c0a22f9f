"""Training data from folders: samples, or images with masks."""

from pathlib import Path

import torch
from torch import Tensor

from torchtex.files.folders import find_files, pair_by_stem
from torchtex.files.images import read_image, read_mask_and_kind

GREY = 0x010101  # times a grey level gives that grey as a colour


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
    read, found = {}, {}
    for image_path, mask_path in pair_by_stem(images, masks):
        read[image_path] = image = read_image(image_path)
        found[mask_path] = mask, _ = read_mask_and_kind(mask_path)
        if mask.shape != image.shape[1:]:
            sizes = ["{} x {}".format(*tensor.shape[-2:]) for tensor in (mask, image)]
            raise ValueError(f"{mask_path} is {sizes[0]} (rows x columns) but {image_path} is {sizes[1]}")
        _check_crisp(mask_path, mask)
    # A grey mask means the same whether it was saved as grey or as RGB.
    coloured = [path for path, (mask, rgb) in found.items() if rgb and (mask % GREY).any()]
    if not coloured:
        return read, [mask // GREY if rgb else mask for mask, rgb in found.values()], False
    if plain := [path for path, (_, rgb) in found.items() if not rgb]:
        raise ValueError(f"{coloured[0]} holds colours but {plain[0]} holds numbers; save all masks alike")
    return read, [mask for mask, _ in found.values()], True


def _check_crisp(path: Path, mask: Tensor) -> None:
    """JPEG and soft brushes leave in-between values along borders, each of which would become a class."""
    _, indices, counts = mask.unique(return_inverse=True, return_counts=True)
    inner = indices[1:, 1:]
    solid = (inner == indices[:-1, 1:]) & (inner == indices[1:, :-1]) & (inner == indices[:-1, :-1])
    in_blocks = torch.bincount(inner[solid], minlength=len(counts)) / counts
    scattered = (in_blocks < 0.05) & (counts < 0.02 * counts.sum())
    if scattered.sum() > 12 or (path.suffix.lower() in (".jpg", ".jpeg") and scattered.any()):
        raise ValueError(
            f"{path} looks lossy or anti-aliased: {int(scattered.sum())} of its {len(counts)} values are "
            "only scattered pixels; draw it with a hard brush and save it as PNG"
        )
