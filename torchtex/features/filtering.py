"""Linear filtering: the one primitive under every bank, and the blurs made from it."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from torchtex._checks import (
    check_choice,
    check_float,
    check_images,
    check_integer,
    check_positive,
    check_same_device,
)
from torchtex._kernels.filter import (
    direct_reference,
    filter_direct,
    filter_separable,
    reflect,
    separable_reference,
)
from torchtex._kernels.filter_fft import fft_reference, filter_fft
from torchtex.features.descriptor import at_least_single, holds_values, is_differentiated

METHODS = ("auto", "direct", "separable", "fft")


def apply_filters(batch: Tensor, kernels: Tensor | tuple[Tensor, Tensor], method: str = "auto") -> Tensor:
    """Correlate each channel of `(B, C, H, W)` with each of K kernels, giving `(B, C * K, H, W)`.

    `kernels` is `(K, h, w)`, or for separable kernels a pair of columns `(K, h)` and rows `(K, w)`.
    Every `method` gives the same result, to rounding; "auto" picks the fastest.
    """
    check_images(batch)
    check_choice(method, "method", METHODS)
    if isinstance(kernels, (tuple, list)):
        columns, rows = kernels
        _check_kernels(batch, columns, "columns", "K, h")
        _check_kernels(batch, rows, "rows", "K, w")
        if columns.shape[0] != rows.shape[0]:
            raise ValueError(f"columns and rows must be as many, got {columns.shape[0]} and {rows.shape[0]}")
        if method in ("auto", "separable"):
            return _separable(batch, columns, rows, clip=False)
        kernels = at_least_single(columns)[:, :, None] * rows[:, None, :]
    _check_kernels(batch, kernels, "kernels", "K, h, w")
    if method == "separable":
        raise ValueError(f"method 'separable' needs a pair of columns and rows, got {tuple(kernels.shape)}")
    planes = at_least_single(batch).flatten(0, 1)
    differentiated = is_differentiated(batch, kernels)
    if method == "auto":
        method = "direct" if kernels.shape[1] * kernels.shape[2] <= 25 else "fft"
    if method == "direct" or not batch.shape[0]:
        correlate = direct_reference if differentiated else filter_direct
    else:
        correlate = fft_reference if differentiated else filter_fft
    return _as_channels(correlate(planes, kernels.to(planes.dtype)), batch)


def gaussian_blur(batch: Tensor, sigma: float) -> Tensor:
    """Blur each channel of `(B, C, H, W)`. The Gaussian is cut at `gaussian_radius(sigma)`; 0 is no blur."""
    check_images(batch)
    if sigma == 0:
        return batch
    check_positive(sigma, "sigma")
    radius = gaussian_radius(sigma)
    bell = [math.exp(-0.5 * (x / sigma) ** 2) for x in range(-radius, radius + 1)]
    total = sum(bell)
    taps = taps_like(tuple(weight / total for weight in bell), batch)
    return _separable(batch, taps, taps, clip=False)


def gaussian_radius(sigma: float) -> int:
    return math.ceil(3 * sigma)


def window_mean(batch: Tensor, window: int) -> Tensor:
    """The mean of each channel of `(B, C, H, W)` over a square window, clipped at the edge."""
    check_images(batch)
    check_integer(window, "window")
    taps = taps_like((1.0,) * window, batch)
    return _separable(batch, taps, taps, clip=True)


def reflect_pad(batch: Tensor, radius: int) -> Tensor:
    """Mirror `radius` pixels on to each side of `(B, C, H, W)`, however small the image."""
    check_images(batch)
    check_integer(radius, "radius", 0)
    return reflect(batch, radius, radius, radius, radius)


def taps_like(values: tuple[float, ...], batch: Tensor) -> Tensor:
    """`values` as one row `(1, n)` on the batch's device. Cached, as a copy to a GPU stalls it."""
    dtype = torch.promote_types(batch.dtype, torch.float32)
    if holds_values(batch):
        return _cached_taps(values, dtype, batch.device)
    return torch.tensor([values], dtype=dtype, device=batch.device)


@lru_cache(maxsize=256)
def _cached_taps(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # a later call may want gradients
        return torch.tensor([values], dtype=dtype, device=device)


def _separable(batch: Tensor, columns: Tensor, rows: Tensor, *, clip: bool) -> Tensor:
    planes = at_least_single(batch).flatten(0, 1)
    correlate = separable_reference if is_differentiated(batch, columns, rows) else filter_separable
    return _as_channels(correlate(planes, columns.to(planes.dtype), rows.to(planes.dtype), clip), batch)


def _as_channels(responses: Tensor, batch: Tensor) -> Tensor:
    count, channels, height, width = batch.shape
    return responses.reshape(count, channels * responses.shape[1], height, width).to(batch.dtype)


def _check_kernels(batch: Tensor, kernels: Tensor, name: str, axes: str) -> None:
    check_float(kernels, name, axes)
    if 0 in kernels.shape:
        raise ValueError(f"{name} must not be empty, got shape {tuple(kernels.shape)}")
    check_same_device(**{"batch": batch, name: kernels})
