"""Simulated scribbles: wandering strokes, three pixels wide, that stay inside one class of a full mask."""

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from torch import Tensor


def scribble(mask: Tensor, share: float = 0.02, seed: int = 0) -> Tensor:
    """`mask` on about `share` of its pixels and -1 elsewhere. The classes take turns, as a person's would."""
    truth, random = mask.numpy(), np.random.default_rng(seed)
    starts = [np.argwhere(truth == label) for label in np.unique(truth)]
    drawn = np.zeros(truth.shape, bool)
    while drawn.mean() < share:
        for pixels in starts:
            drawn |= stroke(truth, pixels[random.integers(len(pixels))], random)
    return mask.where(torch.from_numpy(drawn), -1)


def stroke(truth: np.ndarray, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The pixels of one stroke, of the class at `start`."""
    place, heading = start.astype(float), random.uniform(0, 2 * np.pi)
    label, path = truth[tuple(start)], np.zeros(truth.shape, bool)
    for _ in range(60):
        path[tuple(place.astype(int))] = True
        for turn in random.normal(0, 0.1), 0.5, -0.5, 1, -1, 1.5, -1.5:
            ahead = place + np.array([np.sin(heading + turn), np.cos(heading + turn)])
            if (
                (ahead >= 0).all()
                and (ahead < truth.shape).all()
                and truth[tuple(ahead.astype(int))] == label
            ):
                place, heading = ahead, heading + turn
                break
    return binary_dilation(path, np.ones((3, 3))) & (truth == label)
