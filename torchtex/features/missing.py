"""Filling missing pixels, so that a hole does not look like another texture to the pixels around it."""

import torch
from torch import Tensor

from torchtex._kernels.borrow import STEPS, borrow_missing
from torchtex._modes import holds_values

FILL_REACH = STEPS[-1]


def fill_missing(batch: Tensor, rest: Tensor | float = torch.nan) -> Tensor:
    """A pixel that is not finite in every channel copies a nearby one that is, or failing that, `rest`."""
    if batch.is_cpu and holds_values(batch) and batch.sum().isfinite():
        return batch
    holed = batch.where(batch.isfinite().all(1, keepdim=True), torch.nan)
    filled = borrow_missing(holed.flatten(0, 1)).view(batch.shape)
    return filled.where(filled.isfinite(), rest)
