"""A few crops that show every texture of a page too large to cluster whole."""

import numpy as np
from torch import Tensor

from torchtex._tiles import tiles
from torchtex.files.raster import Raster

CROPS, CROP_SIDE = 6, 192  # so many crops each way
SPREAD_CROPS = 4  # each way. They show how common each texture is, and the other crops show the rare ones
STEPS = 1, 2, 4, 8  # over which a cell's roughness is measured
MOST_BANDS = 4  # more are averaged in so many groups
CELLS_A_READ = 6  # each way
MOST_SAMPLES = 8  # of a class


def montage(raster: Raster, page: int) -> np.ndarray:
    """`(C, H, W)`: some crops from an even grid, and then each time the one least like those so far."""
    size = raster.header.sizes[page]
    sides = [min(CROP_SIDE, side) for side in size]
    corners, signatures = _cells(raster, page, sides)
    if not len(corners):
        raise ValueError("it has no data")
    spread = (2 * np.arange(SPREAD_CROPS) + 1) / (2 * SPREAD_CROPS)
    targets = np.stack(np.meshgrid(spread * size[0], spread * size[1], indexing="ij"), -1).reshape(-1, 1, 2)
    chosen = np.linalg.norm(corners + np.divide(sides, 2) - targets, axis=2).argmin(1).tolist()
    signatures /= signatures.std(0) + 1e-6
    distances = np.min([np.linalg.norm(signatures - signatures[cell], axis=1) for cell in chosen], 0)
    while len(chosen) < CROPS**2:
        chosen.append(cell := int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(signatures - signatures[cell], axis=1))
    windows = [(slice(y, y + sides[0]), slice(x, x + sides[1])) for y, x in corners[chosen].tolist()]
    crops = [raster.read(page, window).floats() for window in windows]
    return np.block([crops[first : first + CROPS] for first in range(0, len(crops), CROPS)])


def _cells(raster: Raster, page: int, sides: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the signature of each whole cell of a grid that has data."""
    corners, signatures = [], []
    size = [length - length % side for length, side in zip(raster.header.sizes[page], sides, strict=True)]
    for (rows, columns), _, _ in tiles(size, [CELLS_A_READ * side for side in sides]):
        bands = raster.read(page, (rows, columns)).floats()
        bands = np.stack([group.mean(0) for group in np.array_split(bands, min(len(bands), MOST_BANDS))])
        for (down, across), _, _ in tiles(bands.shape[1:], sides):
            if np.isfinite(signature := _signature(bands[:, down, across])).all():
                corners.append((rows.start + down.start, columns.start + across.start))
                signatures.append(signature)
    return np.array(corners), np.array(signatures)


def _signature(cell: np.ndarray) -> np.ndarray:
    """Each band's mean, and the cell's roughness at several steps in four directions."""
    grey, parts = cell.mean(0), list(cell)
    for step in STEPS:
        near, far = slice(None, -step, 2), slice(step, None, 2)
        pairs = (
            (near, near, far, near),
            (near, near, near, far),
            (near, near, far, far),
            (near, far, far, near),
        )
        parts += [np.abs(grey[y, x] - grey[down, across]) for y, x, down, across in pairs]
    with np.errstate(invalid="ignore"):
        return np.array([np.nansum(part) / np.isfinite(part).sum() if part.size else 0 for part in parts])


def samples_within(image: Tensor, labels: Tensor) -> list[list[Tensor]]:
    """For each class, the largest squares of `(C, H, W)` that hold only it.

    A model of the whole mask would learn the shapes of the crops, and leave holes in larger regions.
    """
    from scipy.ndimage import distance_transform_cdt  # which is slow to import

    samples = []
    for label in range(int(labels.max()) + 1):
        free, squares = np.pad((labels == label).numpy(), 1), list[Tensor]()
        while len(squares) < MOST_SAMPLES:
            distances = distance_transform_cdt(free)
            y, x = np.unravel_index(distances.argmax(), distances.shape)
            reach = int(distances[y, x])
            if squares and 4 * reach < squares[0].shape[1] + 1:  # under half as wide as the first
                break
            free[y - reach + 1 : y + reach, x - reach + 1 : x + reach] = False
            squares.append(image[:, y - reach : y + reach - 1, x - reach : x + reach - 1])
        samples.append(squares)
    return samples
