"""What the recipe "deep" adds to the default: a pretrained network's tokens, as more statistics of cells."""

import torch
from torch import Tensor

from torchtex.clustering.cells import Cells

AXES = 32  # principal components of an image's own tokens
SHARE = 0.5  # of the weight of all statistics
SPREAD = 0.3  # like that of the other statistics
DISTINCT = 0.022  # the contrast between two textures, in small regions
SMALL, MOST_DRIFT = 400, 1.6  # in regions of more cells a texture drifts further, up to this many times


def with_tokens(cells: Cells, tokens: Tensor) -> Cells:
    """`(D, h, w)` tokens, one for each cell. Each axis counts as much as it varies."""
    centred = tokens.flatten(1) - tokens.mean((1, 2))[:, None]
    variances, axes = torch.linalg.eigh((centred @ centred.T).double() / centred.shape[1])
    variances = variances[-AXES:].to(tokens).clamp(min=1e-8)
    maps = (axes[:, -AXES:].T.to(tokens) @ centred).unflatten(1, tokens.shape[1:])
    return cells._replace(
        statistics=torch.cat([SPREAD / variances.mean().sqrt() * maps, cells.statistics]),
        weights=torch.cat([SHARE * variances / variances.sum(), (1 - SHARE) * cells.weights]),
    )


def distinct_with_tokens(area: float) -> float:
    """The contrast from which regions of this mean area, in cells, are two textures."""
    return DISTINCT * min(max(area / SMALL, 1), MOST_DRIFT)
