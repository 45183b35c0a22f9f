"""The size of the largest class in each pixel's window, for any number of classes."""

import numpy as np

from torchtex._kernels.cpu import jit
from torchtex._kernels.loops.pairs import renumber


def majority(labels: np.ndarray, counted: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of the largest class, and of all classes, among the `counted` ones in each window."""
    classes = (renumber(labels.ravel()).reshape(labels.shape) + 1) * counted
    largest, total = np.empty((2, *labels.shape), np.int32)
    _slide(np.pad(classes, ((window // 2, window), (window, window))), window, largest, total)
    return largest, total


@jit
def _slide(classes: np.ndarray, window: int, largest: np.ndarray, total: np.ndarray) -> None:
    """Class 0 is not counted. A window starts and ends each row in the padding, so it is empty there."""
    steps = classes.shape[1] - window
    sizes = np.zeros(classes.max() + 1, np.int64)
    classes_of_size = np.zeros(window**2 + 1, np.int64)
    # How many rows of the column that enters differ from the one that leaves: mostly none.
    differing = np.zeros(steps, np.int64)
    top = pixels = 0
    for bottom in range(len(largest) + window - 1):
        y = bottom - window + 1
        for step in range(steps):
            differing[step] += classes[bottom, step] != classes[bottom, step + window]
        if y < 0:
            continue
        for step in range(steps):
            for row in range(y, y + window if differing[step] else y):
                leaving, entering = classes[row, step], classes[row, step + window]
                if leaving and leaving != entering:
                    classes_of_size[sizes[leaving]] -= 1
                    sizes[leaving] -= 1
                    classes_of_size[sizes[leaving]] += 1
                    top -= classes_of_size[top] == 0
                    pixels -= 1
                if entering and leaving != entering:
                    classes_of_size[sizes[entering]] -= 1
                    sizes[entering] += 1
                    classes_of_size[sizes[entering]] += 1
                    top = max(top, sizes[entering])
                    pixels += 1
            differing[step] -= classes[y, step] != classes[y, step + window]
            x = step - (window - 1) // 2
            if 0 <= x < largest.shape[1]:
                largest[y, x], total[y, x] = top, pixels
