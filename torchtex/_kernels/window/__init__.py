"""Statistics of the square window around each pixel: sums, histograms, and scores of histograms.

A window of side n reaches n // 2 pixels up and left, and is clipped at the image's edge.
"""

from typing import Any

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive


def mean_reference(values: Tensor, window: int, transposed: bool) -> Tensor:
    """The mean of `(B, C, H, W)` values over each window; `transposed` gives that map's adjoint."""
    for axis in -1, -2:
        values = values.movedim(axis, -1)
        length = values.shape[-1]
        before, after = min(window // 2, length - 1), min((window - 1) // 2, length - 1)
        position = torch.arange(length, device=values.device)
        inside = 1 + position.clamp(max=before) + position.flip(0).clamp(max=after)
        if transposed:
            values, before, after = values / inside, after, before
        values = torch.nn.functional.pad(values, (before, after)).unfold(-1, before + after + 1, 1).sum(-1)
        values = (values if transposed else values / inside).movedim(-1, axis)
    return values


def histogram_reference(codes: Tensor, bins: int, window: int) -> Tensor:
    """`(B, H, W)` codes to the `(B, bins, H, W)` share of each code in each window."""
    one_hot = codes[:, None] == torch.arange(bins, device=codes.device)[:, None, None]
    return mean_reference(one_hot.float(), window, False)


def score_reference(codes: Tensor, models: Tensor, window: int, embedding: Tensor | None) -> Tensor:
    """The `(B, C, H, W)` distance from each window to the nearest of each class's `(C, M, D)` models.

    Without an embedding, the distance is χ² between histograms of D bins. With a `(K, D)` one, each code
    stands for its row, and the distance is Euclidean from the window's mean row.
    """
    distances = models.new_zeros((len(codes), *models.shape[:2], *codes.shape[1:]))
    for d in range(models.shape[2]):
        values = (codes == d).to(models.dtype) if embedding is None else embedding[:, d][codes]
        mean, model = mean_reference(values[:, None, None], window, False), models[:, :, d, None, None]
        term = (mean - model).square()
        distances += term / (2 * (mean + model)).clamp(min=1e-30) if embedding is None else term
    nearest = distances.amin(2)
    return nearest if embedding is None else nearest.sqrt()


def empty_means(values: Tensor, window: int, transposed: bool) -> Tensor:
    return values.new_empty(values.shape)


def empty_histograms(codes: Tensor, bins: int, window: int) -> Tensor:
    return codes.new_empty((codes.shape[0], bins, *codes.shape[1:]), dtype=torch.float32)


def empty_scores(codes: Tensor, models: Tensor, window: int, embedding: Tensor | None) -> Tensor:
    return models.new_empty((codes.shape[0], models.shape[0], *codes.shape[1:]))


window_mean = primitive("window_mean", mean_reference, empty_means)
window_histogram = primitive("window_histogram", histogram_reference, empty_histograms)
window_score = primitive("window_score", score_reference, empty_scores)


def _keep_options(ctx: Any, inputs: tuple[Tensor, int, bool], output: Tensor) -> None:
    _, ctx.window, ctx.transposed = inputs


def _mean_backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None, None]:
    return window_mean(slope, ctx.window, not ctx.transposed), None, None


torch.library.register_autograd("torchtex::window_mean", _mean_backward, setup_context=_keep_options)
