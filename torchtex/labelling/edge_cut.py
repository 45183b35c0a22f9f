"""Moving borders on to edges by seeded graph cuts (Haddad, 2007, section 6.2)."""

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_float, check_integer, check_labels
from torchtex.features.descriptor import at_least_single
from torchtex.features.filtering import window_mean
from torchtex.labelling.mincut import minimum_cut

SHARPNESS = 2.0  # an edge of the usual strength near borders is exp(-SHARPNESS) times as dear as none


def edge_cut(labels: Tensor, gradients: Tensor, window: int) -> Tensor:
    """`(H, W)` labels with their borders moved to where `gradients` `(2, H, W)`, across and down, are strong.

    Pixels whose window lies in one class are its seeds. Each class in turn is cut from all the others and
    claims its side. Claimed pixels are the next round's seeds, until none is left. A region too narrow to
    hold a window disappears.
    """
    check_labels(labels, "labels", "H, W")
    check_float(gradients, "gradients", "2, H, W")
    check_integer(window, "window")
    if gradients.shape != (2, *labels.shape):
        raise ValueError(f"gradients must have shape {(2, *labels.shape)}, got {tuple(gradients.shape)}")
    if not 0 <= gradients.min() <= gradients.max() < torch.inf:
        raise ValueError(
            f"gradients must be finite and not negative, got {gradients.min():g} to {gradients.max():g}"
        )
    values = labels.unique_consecutive().unique()
    start = np.searchsorted(values.numpy(force=True), labels.numpy(force=True)).astype(np.int32)
    seeds = np.zeros(start.shape, bool)
    for label in range(len(values)):
        seeds |= ~_in_window(start != label, window)
    if seeds.all() or not seeds.any():
        return labels.clone()
    owners = np.where(seeds, start, -1).ravel()
    ends, weights = _links(~seeds, at_least_single(gradients).numpy(force=True))
    # At first, a class tries only for the pixels that saw it in their window, which keeps its graph small.
    for label in range(len(values)):
        _claim(owners, label, _in_window(start == label, window).ravel(), ends, weights)
    while (open_links := (owners[ends] < 0).any(0)).any():
        ends, weights = ends[:, open_links], weights[open_links]
        # The same seeds would give the same cuts, so each first grows by a pixel.
        for source, target in ends, ends[::-1]:
            growing = (owners[source] >= 0) & (owners[target] < 0)
            owners[target[growing]] = owners[source[growing]]
        for label in np.setdiff1d(owners[ends], [-1]):
            _claim(owners, label, None, ends, weights)
    return torch.from_numpy(values.numpy(force=True)[owners]).to(labels.device).view_as(labels)


def _in_window(mask: np.ndarray, window: int) -> np.ndarray:
    """Where the window around a pixel holds any of the mask."""
    return window_mean(torch.from_numpy(mask.astype(np.float32))[None, None], window)[0, 0].numpy() > 0


def _links(free: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `(2, N)` ends of the links that touch a free pixel, and the price of cutting each."""
    width, (across, down) = free.shape[1], gradients.reshape(2, -1)
    lefts = np.flatnonzero(np.pad(free[:, :-1] | free[:, 1:], ((0, 0), (0, 1))))
    tops = np.flatnonzero(free[:-1] | free[1:])
    ends = np.stack([np.append(lefts, tops), np.append(lefts + 1, tops + width)])
    strengths = np.append(across[lefts] + across[lefts + 1], down[tops] + down[tops + width]).astype(float)
    return ends, np.exp(-SHARPNESS * strengths / (strengths.mean() or 1))


def _claim(
    owners: np.ndarray, label: int, near: np.ndarray | None, ends: np.ndarray, weights: np.ndarray
) -> None:
    """Give `label` the unclaimed pixels, of those `near` it, on its side of the cheapest cut."""
    if near is not None:
        reached = near[ends].any(0)
        ends, weights = ends[:, reached], weights[reached]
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
