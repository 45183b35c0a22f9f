"""Tables of texture. `benchmarks/tables.py` has further peers, and the largest inputs."""

from functools import partial

import numpy as np
import torch

import torchtex
from benchmarks.speed import inputs
from benchmarks.speed.table import TO_2048, Case, Contest, operator

CELL = 32


@operator("texture_table", sizes=TO_2048)
def texture_table(at: Case) -> Contest:
    """The default features, for each square of 32 pixels."""
    down, across = (torch.arange(side, device=at.device) // CELL for side in at.size)
    regions = 1 + down[:, None] * (int(across[-1]) + 1) + across
    return Contest(partial(torchtex.texture_table, inputs.grey(at)[0], regions))


@operator("TextureFeatures")
def texture_features(at: Case) -> Contest:
    """The same squares, as images of their own."""
    image = inputs.array(inputs.grey(at)[0, 0].unfold(0, CELL, CELL).unfold(1, CELL, CELL).flatten(0, 1))
    return Contest(partial(torchtex.TextureFeatures().fit_transform, list(np.ascontiguousarray(image))))
