"""Argument checks. Each error names the argument, the rule and the value received."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import torch
from torch import Tensor


def check_tensor(value: object, name: str, axes: str) -> None:
    """`axes` spells the shape, such as "B, C, H, W"."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor of shape ({axes}), got {type(value).__name__}")
    if value.ndim != axes.count(",") + 1:
        lone = axes == "B, C, H, W" and value.ndim == 3
        advice = "; make one image a batch with image[None]" if lone else ""
        raise ValueError(f"{name} must have shape ({axes}), got {tuple(value.shape)}{advice}")


def check_float(value: Tensor, name: str, axes: str) -> None:
    check_tensor(value, name, axes)
    if not value.is_floating_point():
        raise TypeError(f"{name} must be floating point, got {value.dtype}; convert it with .float()")


def check_images(
    images: Tensor, name: str = "batch", *, channels: int | None = None, axes: str = "B, C, H, W"
) -> None:
    check_tensor(images, name, axes)
    if not images.is_floating_point():
        divisor = {torch.uint8: " / 255", torch.uint16: " / 65535"}.get(images.dtype, "")
        raise TypeError(
            f"{name} must be floating point, got {images.dtype}; convert it with .float(){divisor}"
        )
    if 0 in images.shape[-3:]:
        raise ValueError(f"{name} must have at least one channel and pixel, got shape {tuple(images.shape)}")
    if channels is not None and images.shape[-3] != channels:
        raise ValueError(
            f"{name} must have {channels} channel{'s' * (channels != 1)}, "
            f"got {images.shape[-3]} in shape {tuple(images.shape)}"
        )


def check_labels(labels: Tensor, name: str, axes: str = "B, H, W") -> None:
    check_tensor(labels, name, axes)
    if labels.is_floating_point() or labels.is_complex():
        raise TypeError(f"{name} must hold integers, got {labels.dtype}; convert it with .long()")


def check_integer(value: object, name: str, low: int = 1, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, Integral, torch.SymInt)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low or value > high:  # type: ignore[operator]
        rule = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {rule}, got {value}")


def check_positive(value: float, name: str) -> None:
    if not isinstance(value, (int, float, Real)) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value!r}")


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_same_device(**tensors: Tensor) -> None:
    if len({tensor.device for tensor in tensors.values()}) > 1:
        places = " and ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise ValueError(f"tensors must be on one device, got {places}")


def checked_device(given: str | torch.device | None, name: str) -> torch.device:
    """None chooses a GPU where there is one."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    available, chosen = ["cpu", "cuda", *gpus] if gpus else ["cpu"], str(given or ("cuda" if gpus else "cpu"))
    if chosen not in available:
        raise ValueError(f"{name} must be one of {', '.join(available)} on this machine, got {chosen}")
    return torch.device(chosen)
