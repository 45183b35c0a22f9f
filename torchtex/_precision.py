"""Models are float32, whatever the default type is. Some sums need float64, which Apple's GPUs lack."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def single_precision() -> Iterator[None]:
    """Make new tensors float32 for a while. Under the usual default, nothing is touched."""
    before = torch.get_default_dtype()
    if before == torch.float32:
        yield
        return
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def without_autocast(like: Tensor) -> torch.autocast:
    return torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False)


def where_double_works(tensor: Tensor) -> Tensor:
    """The tensor itself, or a copy on the CPU if its device has no float64. Its type does not change."""
    return tensor.cpu() if tensor.is_mps else tensor
