"""Users' arrays and tensors as the package's own: float32 images and int64 labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_images, check_labels
from torchtex._intensities import black_and_white, intensities

Array = Tensor | np.ndarray

MOST_COLOURS = 4  # a last axis this short, after longer ones, holds the channels of a picture
SHARED_TYPES = np.bool_, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64


def image_tensor(
    image: Array, name: str = "image", axes: str = "C, H, W", *, channels: int | None = None
) -> Tensor:
    """The float32 image that `read_image` would give for these pixels. A masked value is NaN.

    `axes` spells the shape. Where it starts with the channels, a grey image may leave them out.
    A float32 tensor is returned as it is, and any other tensor stays on its device.
    """
    _check_array(image, name, axes)
    if isinstance(image, Tensor):
        result = _scaled(image)
    else:
        result = torch.from_numpy(intensities(np.asarray(image)))
        if isinstance(image, np.ma.MaskedArray):
            result.numpy()[np.ma.getmaskarray(image)] = np.nan
    names = axes.split(", ")
    if names[0] == "C" and result.ndim == len(names) - 1:
        result = result[None]
    elif result.ndim == len(names):
        _check_channels_first(result, name, axes, channels)
    check_images(result, name, axes=axes)
    found = result.shape[names.index("C")]
    if found == 0 or channels not in (None, found):
        wanted = f"{channels} channel{'s' * (channels != 1)}" if channels else "at least one channel"
        raise ValueError(f"{name} must have {wanted}, got {found} in shape {tuple(result.shape)}")
    return result


def label_tensor(labels: Array, name: str = "labels", axes: str = "H, W") -> Tensor:
    """int64 labels. A masked value is -1, for unlabelled. An array may hold whole numbers as floats."""
    return integer_tensor(labels, name, axes).to(torch.int64, copy=not isinstance(labels, Tensor))


def integer_tensor(labels: Array, name: str = "labels", axes: str = "H, W") -> Tensor:
    """`label_tensor` in any integer type, for a caller that only reads. It may share the array's memory."""
    _check_array(labels, name, axes)
    if type(labels) is np.ndarray and labels.dtype in SHARED_TYPES and labels.flags.carray:
        labels = torch.from_numpy(labels)
    elif not isinstance(labels, Tensor):
        stored = np.asarray(np.ma.filled(labels, 0))
        with np.errstate(invalid="ignore"):
            whole = np.array(stored, np.int64, order="C")
        if not np.can_cast(stored.dtype, np.int64) and (whole != stored).any():
            raise ValueError(f"{name} must hold whole numbers below 2**63, got {stored[whole != stored][0]}")
        if isinstance(labels, np.ma.MaskedArray):
            whole[np.ma.getmaskarray(labels)] = -1
        labels = torch.from_numpy(whole)
    check_labels(labels, name, axes)
    return labels


def stored_range(image: Array) -> tuple[int, int] | None:
    """The values of an integer image that `image_tensor` makes 0 and 1. None for any other image."""
    if isinstance(image, Tensor):
        if image.is_floating_point() or image.dtype == torch.bool:
            return None
        return black_and_white(torch.iinfo(image.dtype).min, torch.iinfo(image.dtype).max)
    if image.dtype.kind not in "iu":
        return None
    return black_and_white(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)


def _check_array(value: Any, name: str, axes: str) -> None:
    if not isinstance(value, (Tensor, np.ndarray)):
        kind = type(value).__name__
        raise TypeError(f"{name} must be a torch.Tensor or a NumPy array of shape ({axes}), got {kind}")
    if value.is_complex() if isinstance(value, Tensor) else value.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {value.dtype}")


def _scaled(image: Tensor) -> Tensor:
    if (stored := stored_range(image)) is None:
        return image.float()
    black, white = stored
    # A GPU divides by a number through its reciprocal, which rounds differently. It does not by a tensor.
    return (image.float() - black) / image.new_full((), float(white - black), dtype=torch.float32)


def _check_channels_first(image: Tensor, name: str, axes: str, channels: int | None) -> None:
    axis = axes.split(", ").index("C")
    first, *_, width, last = image.shape[axis:]
    if first != channels and last <= MOST_COLOURS and first > MOST_COLOURS and width > MOST_COLOURS:
        raise ValueError(
            f"{name} must have shape ({axes}), but {tuple(image.shape)} seems to have its channels last; "
            f"move them with numpy.moveaxis(array, -1, {axis}) or tensor.movedim(-1, {axis})"
        )
