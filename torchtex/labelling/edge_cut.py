"""Moving borders on to edges by seeded graph cuts (Haddad, 2007, section 6.2)."""

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_float, check_integer, check_labels
from torchtex.labelling.mincut import minimum_cut

SHARPNESS = 2.0  # an edge of the usual strength near borders is exp(-SHARPNESS) times as dear as none


def edge_cut(labels: Tensor, gradients: Tensor, window: int) -> Tensor:
    """`(H, W)` labels with their borders moved to where `gradients` `(2, H, W)`, across and down, are strong.

    Pixels whose window lies in one class are its seeds. Each class in turn is cut from all the others and
    claims its side. Claimed pixels are the next round's seeds, until none is left. A region too narrow to
    hold a window disappears.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    check_labels(labels, "labels", "H, W")
    check_float(gradients, "gradients", "2, H, W")
    check_integer(window, "window")
    if gradients.shape != (2, *labels.shape):
        raise ValueError(f"gradients must have shape {(2, *labels.shape)}, got {tuple(gradients.shape)}")
    if not (gradients.isfinite() & (gradients >= 0)).all():
        raise ValueError(
            f"gradients must be finite and not negative, got {gradients.min():g} to {gradients.max():g}"
        )
    values, indices = labels.unique(return_inverse=True)
    start = indices.int().numpy(force=True)
    seeds = maximum_filter(start, window, mode="nearest") == minimum_filter(start, window, mode="nearest")
    if seeds.all() or not seeds.any():
        return labels.clone()
    owners = np.where(seeds, start, -1).ravel()
    ends, weights = _links(~seeds, gradients.double().numpy(force=True))
    # At first, a class tries only for the pixels that saw it in their window, which keeps its graph small.
    for label in range(len(values)):
        _claim(owners, label, maximum_filter(start == label, window).ravel(), ends, weights)
    while (open_links := (owners[ends] < 0).any(0)).any():
        ends, weights = ends[:, open_links], weights[open_links]
        # The same seeds would give the same cuts, so each first grows by a pixel.
        for source, target in ends, ends[::-1]:
            growing = (owners[source] >= 0) & (owners[target] < 0)
            owners[target[growing]] = owners[source[growing]]
        for label in np.setdiff1d(owners[ends], [-1]):
            _claim(owners, label, None, ends, weights)
    return values[torch.from_numpy(owners).to(labels.device).long()].view_as(labels)


def _links(free: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `(2, N)` ends of the links that touch a free pixel, and the price of cutting each."""
    index, (across, down) = np.arange(free.size).reshape(free.shape), gradients
    ends = np.stack([np.append(index[:, :-1], index[:-1]), np.append(index[:, 1:], index[1:])])
    strengths = np.append(across[:, :-1] + across[:, 1:], down[:-1] + down[1:])
    wanted = free.ravel()[ends].any(0)
    strengths = strengths[wanted]
    return ends[:, wanted], np.exp(-SHARPNESS * strengths / (strengths.mean() or 1))


def _claim(
    owners: np.ndarray, label: int, near: np.ndarray | None, ends: np.ndarray, weights: np.ndarray
) -> None:
    """Give `label` the unclaimed pixels, of those `near` it, on its side of the cheapest cut."""
    free = owners[ends] < 0 if near is None else (owners[ends] < 0) & near[ends]
    pixels, numbers = np.unique(ends[free], return_inverse=True)
    if not len(pixels):
        return
    nodes = np.zeros_like(ends)
    nodes[free] = numbers
    anchored = free & ~free[::-1]
    pulls = np.where(owners[ends[::-1]] == label, weights, -weights)
    gains, inner = np.bincount(nodes[anchored], pulls[anchored], len(pixels)), free.all(0)
    owners[pixels[minimum_cut(gains, nodes[0, inner], nodes[1, inner], weights[inner])]] = label
