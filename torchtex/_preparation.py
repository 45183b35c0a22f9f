"""What happens to every image before it is described, whether to fit, label, cluster or find boundaries."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from torchtex._checks import check_images, check_same_device
from torchtex._modes import holds_values
from torchtex.features.missing import fill_missing

BAR_HEIGHT = 8, 0.25  # at least so many rows, and at most this share of an image
# How flat a row is: at the inner edge of a data bar, through its writing, and in a textured image.
BAR_EDGE, BAR_ROW, TEXTURED_ROW = 0.9, 0.35, 0.2
BAR_COLUMNS = 128  # that are looked at
FLAT_CLASS = 0.3  # the share of flat pixels from which a class could be taken for a bar


def is_grey_as_colour(batch: Tensor) -> bool:
    """Whether `(B, C, H, W)` is a grey picture that was saved as RGB."""
    return batch.shape[1] == 3 and bool(((batch[:, 1:] == batch[:, :1]) | batch[:, 1:].isnan()).all())


def with_channels(batch: Tensor, channels: int) -> Tensor:
    """The batch, which must have these channels. A grey picture that was saved as RGB counts as one."""
    if channels == 1 and holds_values(batch) and is_grey_as_colour(batch):
        batch = batch[:, :1]
    check_images(batch, channels=channels)
    return batch


def with_same_channels(named: Mapping[str, Tensor]) -> list[Tensor]:
    """`(C, H, W)` images as float32 batches of one. If all are grey, those saved as RGB get one channel."""
    check_same_device(**named)
    images = [image.detach().float()[None] for image in named.values()]
    greyed = [image[:, :1] if is_grey_as_colour(image) else image for image in images]
    if len({image.shape[1] for image in images}) > 1 or all(image.shape[1] == 1 for image in greyed):
        images = greyed
    for name, image in zip(named, images, strict=True):
        check_images(image[0], name, channels=images[0].shape[1], axes="C, H, W")
    return images


def known_pixels(batch: Tensor) -> Tensor:
    """`(B, H, W)`: where every channel is finite."""
    if batch.is_cpu and holds_values(batch) and batch.sum().isfinite():
        return torch.ones_like(batch[:, 0], dtype=torch.bool)
    return batch.isfinite().all(1)


def filled_throughout(batch: Tensor) -> Tensor:
    """Holes are filled to their middles, however wide. Each image must have a known pixel."""
    while not known_pixels(batch).all():
        batch = fill_missing(batch)
    return batch


def sample_pixels(image: Tensor, count: int) -> Tensor:
    """`(..., C, N)`: about `count` pixels of `(..., C, H, W)`, from all over it."""
    step = max(int((image.shape[-2] * image.shape[-1] / count) ** 0.5), 1) | 1  # odd, to miss even patterns
    return image[..., ::step, ::step].flatten(-2)


def usual_pixel(images: Sequence[Tensor]) -> Tensor:
    """`(C, 1, 1)`: each channel's median in `(1, C, H, W)` images."""
    pixels = torch.cat([sample_pixels(image[0], 4096) for image in images], 1)
    return pixels.where(pixels.isfinite(), torch.nan).nanmedian(1).values.nan_to_num()[:, None, None]


def data_bars(batch: Tensor) -> Tensor:
    """`(B, H)`: the rows of a microscope's data bar, along the top or the bottom.

    A bar is of one colour but for its writing, and has a straight edge with an image that is not flat.
    """
    height, width = batch.shape[2:]
    columns = batch[..., :: 1 + width // BAR_COLUMNS]
    flatness = (columns == columns.roll(columns.shape[3] // 3, 3)).all(1).float().mean(2)
    textured = (flatness < TEXTURED_ROW).float().mean(1, keepdim=True) > 0.5
    rows = torch.arange(height, device=batch.device)

    def from_the_top(flatness: Tensor) -> Tensor:
        depth = rows.where(flatness < BAR_ROW, height).amin(1, keepdim=True)
        straight = flatness.gather(1, (depth - 1).clamp(min=0)) > BAR_EDGE
        return (rows < depth) & straight & (depth >= BAR_HEIGHT[0]) & (depth <= BAR_HEIGHT[1] * height)

    return textured & (from_the_top(flatness) | from_the_top(flatness.flip(1)).flip(1))


def without_bars(batch: Tensor) -> tuple[Tensor, Tensor]:
    """The images mirrored over their data bars, as filters mirror them at an edge; and those bars' rows."""
    bars = data_bars(batch)
    if batch.is_cpu and holds_values(batch) and not bars.any():
        return batch, bars
    rows, half = torch.arange(bars.shape[1], device=batch.device), bars.shape[1] // 2
    first, last = bars[:, :half].sum(1, keepdim=True), len(rows) - 1 - bars[:, half:].sum(1, keepdim=True)
    mirrored = last - (last - first - (rows - first).abs()).abs()
    return batch.gather(2, mirrored[:, None, :, None].expand_as(batch)), bars


def has_flat_class(images: Sequence[Tensor], masks: Sequence[Tensor], classes: int) -> bool:
    """Whether a class of these `(1, C, H, W)` images is often of exactly one colour, as a data bar is."""
    counts = torch.zeros(2, classes + 1)
    for image, mask in zip(images, masks, strict=True):
        step = 1 + min(mask.shape) // 256
        grid, labels = image[0, :, ::step, ::step], mask[::step, ::step].flatten() + 1
        flat = ((grid == grid.roll(2, 1)) & (grid == grid.roll(2, 2))).all(0).flatten().cpu()
        counts += torch.stack([chosen.bincount(minlength=classes + 1) for chosen in (labels[flat], labels)])
    return bool((counts[0] > FLAT_CLASS * counts[1])[1:].any())
