"""Tidying a label map: numbering, connected pieces, and borders that follow colour (Carson et al., 2002)."""

import math

import torch
from torch import Tensor

from torchtex._checks import check_images, check_labels, check_same_device
from torchtex.features.cielab import smoothed_cielab
from torchtex.labelling.potts import edge_ends

_LAB_BIN, _GREY_BINS = 20, 16


def renumber(labels: Tensor) -> Tensor:
    """Labels that are not negative become 0, 1, ... without gaps, in the same order."""
    return ((labels.flatten().bincount() > 0).cumsum(0) - 1)[labels]


def connected_regions(labels: Tensor, smallest: float = 0.005) -> Tensor:
    """Each 4-connected piece of `(H, W)` labels gets its own label, from 0.

    The pixels of a piece with under `smallest` of the image go to the nearest larger piece.
    """
    import numpy as np
    from scipy.ndimage import distance_transform_edt
    from skimage.measure import label

    check_labels(labels, "labels", "H, W")
    values = labels.long().numpy(force=True)
    pieces = label(values, background=values.min() - 1, connectivity=1)
    areas = np.bincount(pieces.ravel())
    kept = areas >= min(max(smallest * pieces.size, 1), areas.max())
    if not kept[1:].all():
        # SciPy walks down the columns. Rows of an odd length keep them from sharing cache sets.
        small = np.pad(~kept[pieces], ((0, 0), (0, 1 + pieces.shape[1] % 2)), constant_values=True)
        nearest = distance_transform_edt(small, return_distances=False, return_indices=True)
        y, x = small[:, : pieces.shape[1]].nonzero()
        pieces[y, x] = pieces[*nearest[:, y, x]]
    return torch.from_numpy((kept.cumsum() - 1)[pieces]).to(labels.device)


def refine_by_colour(labels: Tensor, image: Tensor, rounds: int = 4) -> Tensor:
    """Each border pixel of `(H, W)` labels joins the neighbouring region in which its colour is commonest.

    A round moves a border by up to one pixel. `image` is `(C, H, W)`, in any range.
    """
    check_labels(labels, "labels", "H, W")
    check_images(image, "image", axes="C, H, W")
    check_same_device(labels=labels, image=image)
    if labels.shape != image.shape[1:]:
        raise ValueError(f"labels must have the image's size {(*image.shape[1:],)}, got {(*labels.shape,)}")
    values, labels = labels.unique(return_inverse=True)
    colours = _colour_bins(image)
    bins = int(colours.max()) + 1
    height, width = labels.shape
    for _ in range(rounds):
        counts = (labels * bins).add_(colours).flatten().bincount(minlength=len(values) * bins).view(-1, bins)
        shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
        y, x = _on_border(labels).nonzero().T
        rows = torch.stack([y, y - 1, y + 1, y, y]).clamp_(0, height - 1)
        offers = labels[rows, torch.stack([x, x, x, x - 1, x + 1]).clamp_(0, width - 1)]
        labels[y, x] = offers.gather(0, shares[offers, colours[y, x]].max(0, keepdim=True).indices)[0]
    return values[labels]


def _on_border(labels: Tensor) -> Tensor:
    border = torch.zeros_like(labels, dtype=torch.bool)
    for starts, stops in edge_ends(*labels.shape, 4):  # type: ignore[call-arg]
        differs = labels[starts] != labels[stops]
        border[starts] |= differs
        border[stops] |= differs
    return border


def _colour_bins(image: Tensor) -> Tensor:
    """Cubes of CIELAB for an RGB image, and levels of the mean band for any other."""
    low, high = image.aminmax()
    image = (image - low) / (high - low).clamp(min=torch.finfo(image.dtype).tiny)
    if len(image) != 3:
        return (image.mean(0) * _GREY_BINS).long()
    lightness, a, b = ((smoothed_cielab(image[None], 0)[0] + 110) / _LAB_BIN).long()
    side = math.ceil(220 / _LAB_BIN)
    return renumber((lightness * side + a) * side + b)
