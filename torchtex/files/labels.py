"""Labels as the pixels of a file that `read_mask` reads back."""

from collections.abc import Collection, Sequence

import numpy as np


def unlabelled_value(values: Collection[int], colour: bool) -> int:
    """The highest value that no class uses, in the smallest kind of file that holds them all."""
    if min(values) < 0 or max(values) > 0xFFFFFF:
        raise ValueError(f"a label map holds values from 0 to {0xFFFFFF}, got {min(values)} to {max(values)}")
    depths = [0xFFFFFF] if colour else [0xFF, 0xFFFF, 0xFFFFFF]
    top = next(top for top in depths if max(values) <= top and len(values) <= top)
    return next(value for value in range(top, -1, -1) if value not in values)


def label_pixels(values: Sequence[int], unlabelled: int) -> np.ndarray:
    """The pixel for no class, then each class's. The size of `unlabelled` picks 8 bits, 16 bits or RGB."""
    table = [unlabelled, *values]
    return as_rgb(table) if unlabelled > 0xFFFF else np.array(table, np.min_scalar_type(unlabelled))


def as_rgb(colours: Sequence[int]) -> np.ndarray:
    """0xRRGGBB to `(N, 3)`."""
    return np.array(colours, ">u4").view(np.uint8).reshape(-1, 4)[:, 1:].copy()


def packed(colours: np.ndarray) -> np.ndarray:
    """`(..., 3)` to 0xRRGGBB."""
    red, green, blue = np.moveaxis(colours.astype(np.int64), -1, 0)
    return red << 16 | green << 8 | blue
