"""The earth mover's distance between histograms (Rubner et al., 2000), in entropic form (Cuturi, 2013)."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from torchtex._checks import check_float, check_integer, check_positive, check_same_device
from torchtex._modes import holds_values
from torchtex._precision import without_autocast
from torchtex.features.descriptor import at_least_single
from torchtex.histograms.local import local_histogram

_LEAST_BLUR = 0.002  # below this, exp(-1 / blur) nears the end of float64
_LEAST_SINGLE_BLUR = 0.025
_CPU_FLOATS, _GPU_FLOATS = 1 << 17, 1 << 26  # in one pass


def earth_movers_distance(
    histograms: Tensor, models: Tensor, ground: Tensor, *, blur: float = 0.03, iterations: int = 30
) -> Tensor:
    """The differentiable cost `(B, C, ...)` of turning histograms `(B, K, ...)` into `(C, K)` models.

    `ground` `(K, K)` is the cost of moving a unit from one bin to another. Both sides are scaled to sum to
    one. The result nears the exact distance as `blur`, a share of the largest ground cost, falls and
    `iterations` rises.
    """
    check_float(models, "models", "C, K")
    check_float(ground, "ground", "K, K")
    check_float(histograms, "histograms", "B, K" + ", ..." * (getattr(histograms, "ndim", 2) - 2))
    bins = models.shape[1]
    if not models.numel() or histograms.shape[1] != bins or ground.shape != (bins, bins):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (histograms, models, ground))
        raise ValueError(f"histograms, models and ground must have the same number of bins, got {shapes}")
    check_same_device(histograms=histograms, models=models, ground=ground)
    check_positive(blur, "blur")
    if blur < _LEAST_BLUR:
        raise ValueError(f"blur must be at least {_LEAST_BLUR}, got {blur}")
    check_integer(iterations, "iterations")
    for name, values in ("histograms", histograms), ("models", models), ("ground", ground):
        if holds_values(values) and (values < 0).any():
            raise ValueError(f"{name} must not be negative, got {values.min():g}")
        if name != "ground" and holds_values(values) and (values.sum(1) == 0).any():
            raise ValueError(f"{name} must not hold an empty histogram, got one that sums to 0")

    histograms = at_least_single(histograms)
    real = histograms.dtype if blur >= _LEAST_SINGLE_BLUR else torch.float64
    rows, ground = _unit_sums(histograms.movedim(1, -1).flatten(0, -2).to(real)), ground.to(real)
    targets = _unit_sums(models.to(real))
    kernel = (-ground / (blur * ground.max()).clamp(min=1e-30)).exp()
    step = max((_CPU_FLOATS if rows.is_cpu else _GPU_FLOATS) // models.numel(), 1)
    with without_autocast(rows):
        costs = [_sinkhorn(part[:, None], targets, kernel, ground, iterations) for part in rows.split(step)]
    shape = (len(histograms), *histograms.shape[2:], len(models))
    return torch.cat(costs).view(shape).movedim(-1, 1).to(histograms.dtype)


def window_emd(codes: Tensor, models: Tensor, window: int, ground: Tensor) -> Tensor:
    """The distance `(B, C, H, W)` from each window of `(B, H, W)` codes to the nearest of `(C, M, K)` models.

    Close windows hardly differ, so it is solved on a grid of a quarter window or less, and interpolated.
    """
    step = min(1 << max(window.bit_length() - 3, 0), 32)
    histograms = local_histogram(codes, models.shape[2], window)[..., ::step, ::step]
    costs = (
        earth_movers_distance(histograms, models.flatten(0, 1), ground).unflatten(1, models.shape[:2]).amin(2)
    )
    size = [side * step + 1 for side in costs.shape[2:]]
    costs = interpolate(pad(costs, (0, 1, 0, 1), "replicate"), size, mode="bilinear", align_corners=True)
    return costs[..., : codes.shape[1], : codes.shape[2]]


def _unit_sums(rows: Tensor) -> Tensor:
    return rows / rows.sum(1, keepdim=True)


def _sinkhorn(sources: Tensor, targets: Tensor, kernel: Tensor, ground: Tensor, iterations: int) -> Tensor:
    """The plan is `kernel` with its rows and columns scaled in turn to the two histograms."""
    columns = torch.ones_like(targets)
    for _ in range(iterations):
        rows = sources / (columns @ kernel.T)
        columns = targets / (rows @ kernel)
    return ((rows @ (kernel * ground)) * columns).sum(-1)
