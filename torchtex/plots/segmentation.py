"""Pictures of a segmentation."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from torchtex._checks import check_images, check_labels


def plot_segmentation(image: Tensor, labels: Tensor, samples: Mapping[str, Tensor] | None = None) -> Figure:
    """A `(C, H, W)` image, plain and tinted by its `(H, W)` labels. `samples` show classes 0, 1, ..."""
    check_images(image, "image", axes="C, H, W")
    check_labels(labels, "labels", "H, W")
    if labels.shape != image.shape[1:]:
        raise ValueError(
            f"labels must have the image's size {tuple(image.shape[1:])}, got {tuple(labels.shape)}"
        )
    values = labels.cpu().numpy()
    indices = values if samples else np.searchsorted(np.unique(values[values >= 0]), values)
    palette = colormaps["tab10" if indices.max() < 10 else "tab20"]
    figure = Figure((9, 4), layout="constrained")
    rows = len(samples or "_")
    grid = figure.add_gridspec(rows, 3, width_ratios=[0.9 / rows if samples else 1e-3, 1, 1])
    for row, (name, sample) in enumerate((samples or {}).items()):
        axes = _show(figure.add_subplot(grid[row, 0]), sample, name)
        axes.spines[:].set(color=palette(row % palette.N), linewidth=4)
    _show(figure.add_subplot(grid[:, 1]), image, "image")
    tint = palette(indices % palette.N, alpha=0.5 * (values >= 0))
    _show(figure.add_subplot(grid[:, 2]), image, "labels").imshow(tint, interpolation="nearest")
    return figure


def rendered(figure: Figure) -> np.ndarray:
    """The figure's `(H, W, 3)` pixels."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _show(axes: Axes, image: Tensor, title: str) -> Axes:
    axes.imshow(image.detach().float().mean(0).cpu().numpy(), cmap="gray")
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, parse_math=False)
    return axes
