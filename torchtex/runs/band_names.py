"""Names for the values of a descriptor, which viewers show as the bands of its file."""

from collections.abc import Sequence

import torch
from torch import nn

from torchtex.features.glcm import GLCM
from torchtex.features.joined import Joined


def feature_names(descriptor: nn.Module, bands: Sequence[str], count: int) -> list[str]:
    """`count` names, such as "red GLCM contrast". Values with no name of their own are numbered."""
    if isinstance(descriptor, Joined):
        names = []
        for part in descriptor.parts:
            seen = ["luma"] if descriptor.colour and len(bands) == 3 and not _takes_colour(part) else bands
            with torch.no_grad():
                depth = getattr(part, "bins", None) or part(torch.zeros(1, len(seen), 32, 32)).shape[1]
            names += feature_names(part, seen, depth)
        return names
    kind = type(descriptor).__name__
    by_band = type(descriptor).__module__.startswith("torchtex.") and not _takes_colour(descriptor)
    if not by_band or hasattr(descriptor, "bins"):
        bands = [""]
    own: Sequence[str] = ()
    if isinstance(descriptor, GLCM):
        own, bands = descriptor.statistics, [bands[index] for index in descriptor.bands or range(len(bands))]
    names = [f"{kind} {name}" for name in own or range(1, count // len(bands) + 1)]
    names = names if len(bands) == 1 else [f"{band} {name}" for band in bands for name in names]
    return names if len(names) == count else [f"{kind} {number}" for number in range(1, count + 1)]


def _takes_colour(descriptor: nn.Module) -> bool:
    return getattr(descriptor, "colour", False)
