"""What happens to every image before it is described, whether to fit, label, cluster or find boundaries."""

from collections.abc import Mapping

import torch
from torch import Tensor

from torchtex._checks import check_images, check_same_device
from torchtex._modes import holds_values
from torchtex.features.missing import fill_missing

TALLEST_BAR = 0.25  # of an image
BAR_ROW, TEXTURED_ROW = 0.4, 0.1  # shares of a row's pixels in the bar's colour: writing takes up the rest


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


def data_bars(image: Tensor) -> tuple[int, int]:
    """The rows at the top and at the bottom of `(C, H, W)` that are a microscope's black or white bar."""
    height, width = image.shape[1:]
    rows = image[:, :, :: 1 + width // 256]
    extremes = (
        rows.nan_to_num(torch.inf, torch.inf, torch.inf).amin(),
        rows.nan_to_num(*[-torch.inf] * 3).amax(),
    )
    shares = ((rows == extremes[0]).all(0) | (rows == extremes[1]).all(0)).float().mean(1).cpu()
    if shares.median() > TEXTURED_ROW:  # flat regions are what the image is made of
        return 0, 0
    above, below = (int((ends > BAR_ROW).cumprod(0).sum()) for ends in (shares, shares.flip(0)))
    return above * (above <= TALLEST_BAR * height), below * (below <= TALLEST_BAR * height)
