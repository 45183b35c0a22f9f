"""The colours that tell classes apart."""

import numpy as np
from matplotlib import colormaps

# Ten strong colours, then their pale forms.
_PAIRS = colormaps["tab20"](np.arange(20), bytes=True)[:, :3]
_COLOURS = np.concatenate([_PAIRS[::2], _PAIRS[1::2]])
_HUES = "blue", "orange", "green", "red", "purple", "brown", "pink", "grey", "olive", "cyan"
COLOUR_NAMES = *_HUES, *(f"pale {hue}" for hue in _HUES)


def class_colours(indices: np.ndarray) -> np.ndarray:
    """8-bit RGB for each class index."""
    return _COLOURS[indices % len(_COLOURS)]
