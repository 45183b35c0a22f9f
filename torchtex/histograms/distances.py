"""Distances between histograms (Haddad, 2007, section 4.1.1)."""

import torch
from torch import Tensor

from torchtex._checks import check_choice, check_float, check_integer, check_same_device
from torchtex._kernels import chi2
from torchtex._kernels.window import window_score
from torchtex._modes import holds_values, is_differentiated
from torchtex._precision import where_double_works, without_autocast
from torchtex.features.descriptor import at_least_single
from torchtex.histograms.local import checked_codes
from torchtex.textons.assignment import usual_gap

METRICS = ("chi2", "quadratic")


def window_distance(
    codes: Tensor, models: Tensor, window: int, metric: str = "chi2", *, similarity: Tensor | None = None
) -> Tensor:
    """The distance `(B, C, H, W)` from the histogram of each window of `(B, H, W)` codes to `(C, K)` models.

    With several models a class, `(C, M, K)`, it is the distance to the nearest. No histogram is stored.
    "chi2" is ½ Σ (h - m)² / (h + m). "quadratic" is √((h - m)ᵀ A (h - m)), where A is `similarity` `(K, K)`,
    by default the identity. It has no gradient; `histogram_distance` has one.
    """
    check_float(models, "models", "C, M, K" if getattr(models, "ndim", 2) == 3 else "C, K")
    check_integer(window, "window", 1, 2**31 - 1)
    if 0 in models.shape:
        raise ValueError(f"models must not be empty, got shape {tuple(models.shape)}")
    _check_metric(metric, similarity, models)
    codes = checked_codes(codes, models.shape[-1])
    check_same_device(codes=codes, models=models)
    models = at_least_single(models.detach()).reshape(models.shape[0], -1, models.shape[-1])
    if models.is_cpu and holds_values(models) and not 0 <= models.min() <= models.max() < torch.inf:
        raise ValueError(f"models must be finite and not negative, got {models.min():g} to {models.max():g}")
    if metric == "chi2":
        return window_score(codes, models, window, None)
    if similarity is None:
        identity = torch.eye(models.shape[-1], dtype=models.dtype, device=models.device)
        return window_score(codes, models, window, identity)
    embedding = embed_bins(where_double_works(similarity.detach()))
    return window_score(codes, (models.to(embedding) @ embedding).to(models), window, embedding.to(models))


def histogram_distance(
    histograms: Tensor, models: Tensor, metric: str = "chi2", *, similarity: Tensor | None = None
) -> Tensor:
    """The differentiable distance `(B, C, ...)` from histograms `(B, K, ...)` to `(C, K)` models.

    The metrics are those of `window_distance`.
    """
    check_float(models, "models", "C, K")
    if not isinstance(histograms, Tensor) or histograms.ndim < 2 or histograms.shape[1] != models.shape[1]:
        got = tuple(histograms.shape) if isinstance(histograms, Tensor) else type(histograms).__name__
        raise ValueError(f"histograms must have shape (B, {models.shape[1]}, ...) to match models, got {got}")
    check_float(histograms, "histograms", "B, K" + ", ..." * (histograms.ndim - 2))
    check_same_device(histograms=histograms, models=models)
    _check_metric(metric, similarity, models)
    rows = at_least_single(histograms).reshape(*histograms.shape[:2], histograms.shape[2:].numel())
    models = models.to(rows.dtype)
    if metric == "chi2":
        distances = (chi2.reference if is_differentiated(rows, models) else chi2.chi2_distance)(rows, models)
    else:
        with without_autocast(rows):
            distances = torch.stack([_quadratic(rows - model[:, None], similarity) for model in models], 1)
    return distances.view(*distances.shape[:2], *histograms.shape[2:])


def texton_similarity(centres: Tensor) -> Tensor:
    """`(K, D)` centres to a `(K, K)` Gaussian of their distances, which keeps the quadratic form positive.

    Its width is half the usual distance to a nearest neighbour. Wider ones blur the textons together.
    """
    check_float(centres, "centres", "K, D")
    distances = torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist")
    return (-2 * (distances / usual_gap(centres)).square()).exp()


def embed_bins(similarity: Tensor) -> Tensor:
    """A float64 row for each bin, such that the quadratic form is a Euclidean distance between mean rows."""
    matrix = (similarity + similarity.T).double() / 2
    # Differences of histograms sum to zero, so only the centred matrix matters.
    matrix = matrix - matrix.mean(0) - matrix.mean(1, keepdim=True) + matrix.mean()
    values, vectors = torch.linalg.eigh(matrix)
    if holds_values(values) and not values[0] >= -1e-4 * similarity.abs().max():
        raise ValueError(f"similarity must give no negative squared distance, got eigenvalue {values[0]:g}")
    return vectors * values.clamp(min=0).sqrt()


def _quadratic(difference: Tensor, similarity: Tensor | None) -> Tensor:
    weighted = difference if similarity is None else similarity.to(difference.dtype) @ difference
    squared = (weighted * difference).sum(1)
    return squared.clamp(min=1e-24).sqrt()  # the root's slope is infinite at zero


def _check_metric(metric: str, similarity: Tensor | None, models: Tensor) -> None:
    check_choice(metric, "metric", METRICS)
    if similarity is None:
        return
    check_float(similarity, "similarity", "K, K")
    check_same_device(models=models, similarity=similarity)
    if metric != "quadratic":
        raise ValueError(f"similarity is for metric 'quadratic', got metric {metric!r}")
    if similarity.shape != (models.shape[-1],) * 2:
        bins = models.shape[-1]
        raise ValueError(f"similarity must have shape ({bins}, {bins}), got {tuple(similarity.shape)}")
