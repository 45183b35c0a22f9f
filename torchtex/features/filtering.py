"""Linear filtering: the one primitive under every bank, and the blurs made from it."""

import math
from numbers import Real

import torch
from torch import Tensor

from torchtex._checks import (
    check_choice,
    check_float,
    check_images,
    check_integer,
    check_same_device,
)
from torchtex._graphs import constant
from torchtex._kernels import window as windows
from torchtex._kernels.filter import (
    direct_reference,
    filter_direct,
    filter_energy,
    filter_separable,
    reflect,
    separable_reference,
)
from torchtex._kernels.filter_fft import WIDEST_HALF, fft_reference, filter_fft, filter_half, group_norms
from torchtex._modes import is_differentiated, is_exporting_onnx
from torchtex.features.descriptor import at_least_single

METHODS = ("auto", "direct", "separable", "fft")
_WIDEST_SIGMA = 1000
_WIDEST_FUSED = 40  # a wider window would filter each tile's margins too often
_LONGEST_PASSES = 600  # taps down plus across, beyond which the FFT wins


def apply_filters(batch: Tensor, kernels: Tensor | tuple[Tensor, Tensor], method: str = "auto") -> Tensor:
    """Correlate each channel of `(B, C, H, W)` with each of K kernels, giving `(B, C * K, H, W)`.

    `kernels` is `(K, h, w)`, or for separable kernels a pair of columns `(K, h)` and rows `(K, w)`.
    Every `method` gives the same result, to rounding; "auto" picks the fastest.
    """
    check_images(batch)
    check_choice(method, "method", METHODS)
    if isinstance(kernels, (tuple, list)):
        columns, rows = _checked_pair(batch, kernels)
        if method == "separable" or (
            method == "auto" and columns.shape[1] + rows.shape[1] <= _LONGEST_PASSES
        ):
            return _separable(batch, columns, rows)
        kernels = at_least_single(columns)[:, :, None] * rows[:, None, :]
    _check_kernels(batch, kernels, "kernels", "K, h, w")
    if method == "separable":
        raise ValueError(f"method 'separable' needs a pair of columns and rows, got {tuple(kernels.shape)}")
    if method == "fft" or (method == "auto" and not _direct_is_faster(batch, kernels)):
        return _fft(batch, kernels, 1, 2)
    planes = _as_planes(batch)
    correlate = direct_reference if is_differentiated(batch, kernels) else filter_direct
    return _as_channels(correlate(planes, kernels.to(planes.dtype)), batch)


def response_norms(batch: Tensor, kernels: Tensor, group: int, order: float) -> Tensor:
    """The `order`-norm of the responses to each `group` kernels in a row: `(B, C * K / group, H, W)`.

    The responses of a large image are never stored whole.
    """
    check_images(batch)
    _check_kernels(batch, kernels, "kernels", "K, h, w")
    check_integer(group, "group")
    if kernels.shape[0] % group:
        raise ValueError(f"kernels must come in groups of {group}, got {kernels.shape[0]}")
    if group > 1 and not _direct_is_faster(batch, kernels):
        return _fft(batch, kernels, group, order)
    return group_norms(apply_filters(at_least_single(batch), kernels), group, order).to(batch.dtype)


def local_energy(batch: Tensor, kernels: tuple[Tensor, Tensor], window: int) -> Tensor:
    """`(B, C * K, H, W)`: the mean magnitude over a window of the responses to separable kernels."""
    check_images(batch)
    check_integer(window, "window")
    columns, rows = _checked_pair(batch, kernels)
    if window > _WIDEST_FUSED or is_differentiated(batch, columns, rows):
        responses = _separable(at_least_single(batch), columns, rows)
        magnitudes = responses.abs() if is_differentiated(responses) else responses.abs_()
        return window_mean(magnitudes, window).to(batch.dtype)
    planes = _as_planes(batch)
    return _as_channels(filter_energy(planes, columns.to(planes.dtype), rows.to(planes.dtype), window), batch)


def gaussian_blur(batch: Tensor, sigma: float) -> Tensor:
    """Blur each channel of `(B, C, H, W)`. The Gaussian is cut at `gaussian_radius(sigma)`; 0 is no blur."""
    check_images(batch)
    if not gaussian_radius(sigma):
        return batch
    taps = gaussian_taps(sigma, batch)
    return _separable(batch, taps, taps)


def gaussian_radius(sigma: float) -> int:
    if not isinstance(sigma, (int, float, Real)) or not 0 <= sigma <= _WIDEST_SIGMA:
        raise ValueError(f"sigma must be a number from 0 to {_WIDEST_SIGMA}, got {sigma!r}")
    return math.ceil(3 * sigma)


def window_mean(batch: Tensor, window: int) -> Tensor:
    """The mean of each channel of `(B, C, H, W)` over a square window, clipped at the edge."""
    check_images(batch)
    check_integer(window, "window")
    # This kernel has a backward pass, so only the other kinds of derivative need the reference.
    mean = windows.mean_reference if is_differentiated() else windows.window_mean
    return mean(at_least_single(batch), window, False).to(batch.dtype)


def reflect_pad(batch: Tensor, radius: int) -> Tensor:
    """Mirror `radius` pixels on to each side of `(B, C, H, W)`, however small the image."""
    check_images(batch)
    check_integer(radius, "radius", 0)
    return reflect(batch, radius, radius, radius, radius)


def gaussian_taps(sigma: float, like: Tensor) -> Tensor:
    """A Gaussian that sums to one, as `(1, n)` on the device of `like`."""
    dtype = torch.float64 if like.dtype == torch.float64 else torch.float32
    return constant(_taps, like, sigma, dtype)


def _taps(sigma: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    radius = gaussian_radius(sigma)
    x = torch.arange(-radius, radius + 1, dtype=dtype, device=device)[None] / sigma
    return (-0.5 * x * x).softmax(1)


def _direct_is_faster(batch: Tensor, kernels: Tensor) -> bool:
    """Judged by one plane, so that an image's result does not depend on its batch."""
    if is_exporting_onnx():
        return True  # runtimes' transforms are slow or absent
    if torch.compiler.is_exporting() and not all(isinstance(side, int) for side in batch.shape[2:]):
        return True  # tiles would pin the exported graph to one size
    on_triton = batch.is_cuda and not is_differentiated(batch, kernels)
    return kernels.shape[1] * kernels.shape[2] <= (11 if on_triton else 5) ** 2


def _fft(batch: Tensor, kernels: Tensor, group: int, order: float) -> Tensor:
    planes = _as_planes(batch)
    rough = batch.is_cuda and torch.is_autocast_enabled("cuda") and max(kernels.shape[1:]) <= WIDEST_HALF
    correlate = filter_half if rough else filter_fft
    if is_differentiated(batch, kernels) and batch.shape[0]:
        correlate = fft_reference
    return _as_channels(correlate(planes, kernels.to(planes.dtype), group, order), batch)


def _separable(batch: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    planes = _as_planes(batch)
    # This kernel has a backward pass for the images, but none for the taps.
    correlate = separable_reference if is_differentiated(columns, rows) else filter_separable
    return _as_channels(correlate(planes, columns.to(planes.dtype), rows.to(planes.dtype)), batch)


def _as_planes(batch: Tensor) -> Tensor:
    return at_least_single(batch).flatten(0, 1)


def _as_channels(responses: Tensor, batch: Tensor) -> Tensor:
    count, channels, height, width = batch.shape
    return responses.reshape(count, channels * responses.shape[1], height, width).to(batch.dtype)


def _checked_pair(batch: Tensor, kernels: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    if not isinstance(kernels, (tuple, list)) or len(kernels) != 2:
        raise TypeError(f"separable kernels must be a pair of columns and rows, got {type(kernels).__name__}")
    columns, rows = kernels
    _check_kernels(batch, columns, "columns", "K, h")
    _check_kernels(batch, rows, "rows", "K, w")
    if columns.shape[0] != rows.shape[0]:
        raise ValueError(f"columns and rows must be as many, got {columns.shape[0]} and {rows.shape[0]}")
    return columns, rows


def _check_kernels(batch: Tensor, kernels: Tensor, name: str, axes: str) -> None:
    check_float(kernels, name, axes)
    if 0 in kernels.shape:
        raise ValueError(f"{name} must not be empty, got shape {tuple(kernels.shape)}")
    check_same_device(**{"batch": batch, name: kernels})
