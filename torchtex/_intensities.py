"""What stored pixel values mean, for files and arrays alike. Reading a file needs no PyTorch."""

import numpy as np

FILLER = 1e30  # beyond this, a float is a mark for no data


def black_and_white(least: int, greatest: int) -> tuple[int, int]:
    """The values that become 0 and 1, for an integer type with these limits."""
    # Shifted to the middle of a 32-bit range, small numbers would all round to the same float32.
    return least if greatest < 1 << 16 else 0, greatest


def intensities(pixels: np.ndarray) -> np.ndarray:
    """A contiguous float32 copy. Integers are scaled to [0, 1] by their type's range; no data is NaN."""
    if pixels.dtype.kind == "f":
        pixels = np.where(np.abs(pixels) < np.float64(FILLER), pixels, np.nan)
    image = np.array(pixels, np.float32, order="C")
    if pixels.dtype.kind in "iu":
        limits = np.iinfo(pixels.dtype)
        black, white = black_and_white(limits.min, limits.max)
        if black:
            image -= black
        image /= np.float32(white - black)
    return image
