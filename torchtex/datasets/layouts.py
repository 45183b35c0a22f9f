"""The shapes of a mosaic's regions. Each layout maps pixel centres in the unit square to classes."""

import math

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_choice, check_integer

Random = np.random.Generator


def _stripes(y: np.ndarray, x: np.ndarray, classes: int, random: Random) -> np.ndarray:
    return np.floor(x * classes)


def _grid(y: np.ndarray, x: np.ndarray, classes: int, random: Random) -> np.ndarray:
    rows = math.isqrt(classes)
    row = np.floor(y * rows)
    first, after = row * classes // rows, (row + 1) * classes // rows
    return first + np.floor(x * (after - first))


def _sectors(y: np.ndarray, x: np.ndarray, classes: int, random: Random) -> np.ndarray:
    """Equal sectors round a central disc."""
    turn = np.arctan2(y - 0.5, x - 0.5) / (2 * np.pi) + 3 / 8
    sector = np.floor(turn * (classes - 1)) % (classes - 1)
    return np.where(np.pi * ((y - 0.5) ** 2 + (x - 0.5) ** 2) < 1 / classes, classes - 1, sector)


def _voronoi(y: np.ndarray, x: np.ndarray, classes: int, random: Random) -> np.ndarray:
    """Cells of well-spread sites: each is the furthest of a few candidates from those before it."""
    sites = random.uniform(0.1, 0.9, (1, 2))
    for _ in range(classes - 1):
        candidates = random.uniform(0.1, 0.9, (10, 2))
        gaps = np.linalg.norm(candidates[:, None] - sites, axis=2).min(1)
        sites = np.vstack([sites, candidates[gaps.argmax()]])
    labels, nearest = np.zeros(y.shape), np.full(y.shape, np.inf)
    for label, (site_y, site_x) in enumerate(sites):
        distance = (y - site_y) ** 2 + (x - site_x) ** 2
        labels[distance < nearest] = label
        nearest = np.minimum(nearest, distance)
    return labels


def _irregular(y: np.ndarray, x: np.ndarray, classes: int, random: Random) -> np.ndarray:
    """Voronoi cells seen through wavy shears, which bend the borders but tear nothing."""
    cell = 1 / math.sqrt(classes)
    for wavelength in cell * 1.7, cell * 0.8, cell * 0.35:
        y = y + 0.07 * wavelength * np.sin(2 * np.pi * (x / wavelength + random.random()))
        x = x + 0.07 * wavelength * np.sin(2 * np.pi * (y / wavelength + random.random()))
    return _voronoi(y, x, classes, random)


LAYOUTS = {
    "irregular": _irregular,
    "voronoi": _voronoi,
    "sectors": _sectors,
    "grid": _grid,
    "stripes": _stripes,
}


def make_layout(layout: str, classes: int, size: int | tuple[int, int], *, seed: int = 0) -> Tensor:
    """An int64 `(H, W)` map in which each of `classes` labels has one region."""
    check_choice(layout, "layout", LAYOUTS)
    height, width = size if isinstance(size, (tuple, list)) else (size, size)
    check_integer(height, "size")
    check_integer(width, "size")
    check_integer(classes, "classes", 2)
    check_integer(seed, "seed", 0)
    y, x = np.meshgrid(*((np.arange(side) + 0.5) / side for side in (height, width)), indexing="ij")
    labels = LAYOUTS[layout](y, x, classes, np.random.default_rng(seed)).astype(np.int64)
    if not np.bincount(labels.ravel(), minlength=classes).all():
        raise ValueError(f"size {height} x {width} is too small for {classes} classes in the {layout} layout")
    return torch.from_numpy(labels)
