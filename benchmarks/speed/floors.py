"""The least time that the hardware allows: bytes over bandwidth, or operations over the float32 rate."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.common import take_turns


@cache
def rates(device: str) -> dict[str, float]:
    """The best rates seen for a copy or fill beyond the caches, and for a matrix product without TF32."""
    floats, side = (1 << 26, 1536) if device == "cpu" else (1 << 28, 8192)
    source, target = torch.ones(2, floats, device=device)
    left, product = torch.ones(2, side, side, device=device)
    works = {
        "copy": partial(target.copy_, source),
        "fill": target.zero_,
        "product": partial(torch.mm, left, left, out=product),
    }
    best = {name: min(times) for name, times in take_turns(works, 0.6).items()}
    bandwidth = source.nbytes * max(2 / best["copy"], 1 / best["fill"])
    return {"GB/s": bandwidth / 1e9, "GFLOP/s": 2 * side**3 / best["product"] / 1e9}


def floor(work: partial, result: Any, operations: float, device: str) -> dict[str, float]:
    """Each tensor among the arguments is read once, and the result is written once."""
    moved = sum(part.nbytes for part in (*work.args, result) if isinstance(part, Tensor))
    rate = rates(device)
    limits = {"memory ms": moved / rate["GB/s"] / 1e6, "arithmetic ms": operations / rate["GFLOP/s"] / 1e6}
    return {"bytes": moved, "operations": operations, **rate, **limits}
