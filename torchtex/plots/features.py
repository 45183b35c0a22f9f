"""Pictures of filter banks and of what descriptors make of an image."""

import math
from collections.abc import Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from torchtex._checks import check_float, check_integer, check_tensor

_MOST_PANELS = 256


def plot_bank(bank: nn.Module | Tensor, *, spectra: bool = False, columns: int | None = None) -> Figure:
    """A bank's kernels, or any `(K, h, w)`, red where positive; with `spectra`, their gains by frequency."""
    kernels = getattr(getattr(bank, "bank", bank), "kernels", bank)  # a TextonHistogram holds a bank
    if not isinstance(kernels, Tensor):
        raise TypeError(f"bank must be a filter bank or its kernels, got {type(bank).__name__}")
    check_float(kernels, "kernels", "K, h, w")
    kernels = kernels.detach().cpu().float()
    if spectra:
        side = max(2 * max(kernels.shape[1:]), 64) + 1
        kernels = torch.fft.fftshift(torch.fft.fft2(kernels, (side, side)).abs(), dim=(1, 2))
    return _panels(kernels, None, columns, signed=not spectra)


def plot_responses(
    responses: Tensor, *, titles: Sequence[str] | None = None, columns: int | None = None
) -> Figure:
    """One image's descriptor `(D, H, W)` or codes `(H, W)`, or a batch of one, each in its own range."""
    if isinstance(responses, Tensor) and responses.ndim in (2, 4):
        responses = responses[None] if responses.ndim == 2 else responses.squeeze(0)
    check_tensor(responses, "responses", "D, H, W")
    return _panels(responses.detach().cpu().float(), titles, columns, signed=False)


def _panels(planes: Tensor, titles: Sequence[str] | None, columns: int | None, *, signed: bool) -> Figure:
    count, height, width = planes.shape
    check_integer(count, "the number of panels", 1, _MOST_PANELS)
    titles = [str(number) for number in range(count)] if titles is None else titles
    if len(titles) != count:
        raise ValueError(f"titles must name each of {count} panels, got {len(titles)}")
    columns = min(count, max(6, math.ceil(math.sqrt(count)))) if columns is None else columns
    check_integer(columns, "columns")
    rows = math.ceil(count / columns)
    panel_height = 1.6 * min(max(height / width, 0.25), 4) + 0.25
    figure = Figure(figsize=(1.6 * columns, panel_height * rows), layout="constrained")
    for number, (plane, title) in enumerate(zip(planes, titles, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number, xticks=[], yticks=[])
        known = plane.nan_to_num(0, 0, 0)
        if signed or known.min() < 0 < known.max():
            limit = known.abs().max().item() or 1
            axes.imshow(plane.numpy(), cmap="RdBu_r", vmin=-limit, vmax=limit)
        else:
            axes.imshow(plane.numpy(), cmap="viridis")
        axes.set_title(title, fontsize=9, parse_math=False)
    return figure
