"""Pictures of a segmentation."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from torchtex._checks import check_images, check_labels
from torchtex.plots.colours import class_colours

_MOST_KEYED = 20  # after which colours repeat
_SCRIBBLED = 0.2  # labels on less of the image than this are strokes, which a half tint would hide


def plot_segmentation(
    image: Tensor,
    labels: Tensor,
    samples: Mapping[str, Tensor] | None = None,
    *,
    values: Tensor | Sequence[int] = (),
) -> Figure:
    """A `(C, H, W)` image, plain and tinted by its `(H, W)` labels. `samples` show classes 0, 1, ...

    Either may be a batch of one. Labels under 20 have the same tint in every picture, and -1 has none. For
    larger ones, `values=model.values` keeps each class's tint in pictures that lack some of the others.
    """
    image = image.squeeze(0) if isinstance(image, Tensor) and image.ndim == 4 else image
    labels = labels.squeeze(0) if isinstance(labels, Tensor) and labels.ndim == 3 else labels
    check_images(image, "image", axes="C, H, W")
    check_labels(labels, "labels", "H, W")
    if labels.shape != image.shape[1:]:
        raise ValueError(
            f"labels must have the image's size {tuple(image.shape[1:])}, got {tuple(labels.shape)}"
        )
    pixels = labels.cpu().long().numpy()
    classes = np.union1d(pixels, torch.as_tensor(values).cpu().long().numpy())
    classes = classes[classes >= 0]
    numbered = samples or classes.max(initial=0) < _MOST_KEYED
    palette = class_colours(classes if numbered else np.arange(len(classes)))
    figure = Figure((9, 4), layout="constrained")
    rows = len(samples or "_")
    grid = figure.add_gridspec(rows, 3, width_ratios=[0.9 / rows if samples else 1e-3, 1, 1])
    for row, (name, sample) in enumerate((samples or {}).items()):
        axes = _show(figure.add_subplot(grid[row, 0]), sample, name)
        axes.spines[:].set(color=class_colours(np.array(row)) / 255, linewidth=4)
    _show(figure.add_subplot(grid[:, 1]), image, "image")
    tints = np.zeros((len(classes) + 1, 4), np.uint8)  # the first is clear
    tints[1:, :3], tints[1:, 3] = palette, 255 if (pixels >= 0).mean() < _SCRIBBLED else 128
    axes = _show(figure.add_subplot(grid[:, 2]), image.mean(0, keepdim=True), "labels")
    axes.imshow(tints[np.searchsorted(classes, pixels, side="right")], interpolation="nearest")
    if not samples and 0 < len(classes) <= _MOST_KEYED:
        key = [
            Patch(color=tint / 255, label=str(value)) for value, tint in zip(classes, palette, strict=True)
        ]
        axes.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + (len(key) > 10))
    return figure


def rendered(figure: Figure) -> np.ndarray:
    """The figure's `(H, W, 3)` pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _show(axes: Axes, image: Tensor, title: str) -> Axes:
    """RGB in colour, and other bands by their mean. The values are stretched over their range."""
    pixels = image.detach().float().cpu()
    pixels = pixels.movedim(0, 2) if len(pixels) == 3 else pixels.mean(0)
    known = pixels[pixels.isfinite()]
    low, high = known.aminmax() if len(known) else (0, 0)
    axes.imshow(((pixels - low) / (high - low or 1)).clamp(0, 1).numpy(), cmap="gray", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, parse_math=False)
    return axes
