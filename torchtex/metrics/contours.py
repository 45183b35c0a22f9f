"""From regions to their boundaries and back, by the conventions of the Berkeley data set."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torchtex._checks import check_float, check_labels
from torchtex.metrics.counts import threshold_values


def label_boundaries(labels: Tensor) -> Tensor:
    """Thin boolean boundaries of `(H, W)` labels. They run along the upper or left side of each border."""
    from torchtex._kernels.loops.thinning import pack, thin, unpack

    check_labels(labels, "labels", "H, W")
    values = labels.numpy(force=True)
    lines = unpack(thin(pack(mixed_corners(values))), values.shape[1])
    return torch.from_numpy(lines).to(labels.device)


def mixed_corners(labels: np.ndarray) -> np.ndarray:
    """The pixels whose lower right corner touches more than one label."""
    mixed = np.zeros(labels.shape, bool)
    mixed[:-1] = labels[:-1] != labels[1:]
    mixed[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    mixed[:-1, :-1] |= labels[:-1, :-1] != labels[1:, 1:]
    return mixed


def ucm_boundaries(ucm2: Tensor) -> Tensor:
    """The `(H, W)` strengths of a `(2H + 1, 2W + 1)` ultrametric contour map."""
    _check_ucm(ucm2)
    return ucm2[2::2, 2::2]


def ucm_regions(ucm2: Tensor, thresholds: int = 99) -> Iterator[Tensor]:
    """The `(H, W)` regions of a `(2H + 1, 2W + 1)` ultrametric contour map, at each threshold in turn."""
    from scipy import ndimage

    _check_ucm(ucm2)
    strength, open_count = strength_array(ucm2, "ucm2"), -1
    for threshold in threshold_values(thresholds).astype(strength.dtype):
        is_open = strength <= threshold
        if open_count != (open_count := int(np.count_nonzero(is_open))):
            components = ndimage.label(is_open, np.ones((3, 3)))[0]
            labels = torch.from_numpy(components[1::2, 1::2].astype(np.int64)).to(ucm2.device)
        yield labels


def strength_array(strength: Tensor, name: str) -> np.ndarray:
    """As float32 or float64. Thresholds take the same type, so that 51/255 equals 0.2."""
    values = strength.to(torch.promote_types(strength.dtype, torch.float32)).contiguous().numpy(force=True)
    if not 0 <= values.min(initial=1) <= 1 or not values.max(initial=0) <= 1:
        raise ValueError(
            f"{name} must hold strengths in [0, 1], got {values.min():.9g} to {values.max():.9g}"
        )
    return values


def _check_ucm(ucm2: Tensor) -> None:
    check_float(ucm2, "ucm2", "2H + 1, 2W + 1")
    if not all(side % 2 and side > 1 for side in ucm2.shape):
        raise ValueError(f"ucm2 must have shape (2H + 1, 2W + 1), got {tuple(ucm2.shape)}")
