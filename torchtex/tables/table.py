"""A row of named numbers for each image, or for each region of one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._arrays import Array
from torchtex._checks import checked_device
from torchtex.tables.measures import DEFAULT_FEATURES, Features, Measure, measures
from torchtex.tables.stack import Stack
from torchtex.tables.stacker import Stacker


@torch.no_grad()
def texture_table(
    image: Array | Sequence[Array],
    regions: Array | Sequence[Array] | None = None,
    *,
    features: Features = DEFAULT_FEATURES,
    levels: int = 32,
    distances: Sequence[int] = (1,),
    value_range: Sequence[float] | None = None,
    spacing: Sequence[float] | None = None,
    device: str | torch.device | None = None,
) -> dict[str, np.ndarray]:
    """Named columns of texture measures, with a row for the image or for each of its `regions` above 0.

    The image is `(C, H, W)`, or a volume `(C, D, H, W)`, and `regions` labels its pixels. A list of images,
    with a list of label maps or none, gives one table whose column "image" says where each row is from.

    `features` holds "glcm", "lbp", "coarse_lbp", "oriented_lbp", "autocorrelation", "intensity", "size", and
    descriptors as `make_descriptor` takes them or as modules. Vectors give their mean and spread, and codes
    their histogram. A pair `(prefix, feature)` names a feature's columns.

    Co-occurrence counts the symmetric pairs at each of `distances` inside a region, and averages over 4
    directions, or 13 in a volume. Its `levels` divide `value_range`, which is in the image's own units:
    by default [0, 1], or all of an integer type. `spacing` adds each region's size in real units.
    NaN and masked pixels are left out, and a region with nothing to count gives NaN.
    The work is done on `device`, by default the image's.
    """
    distances, value_range, spacing = map(_listed, (distances, value_range, spacing))
    chosen = measures(features, levels, distances, value_range, spacing)
    stacker = Stacker(len(spacing or ()) == 3, None if device is None else checked_device(device, "device"))
    if isinstance(image, (list, tuple)):
        return _table_of_many(stacker.many(image, regions), chosen)
    stack = stacker.one(image, regions, "image", "regions")
    names, blocks = _measured(stack, chosen)
    return {"label": stack.regions.labels.cpu().numpy(), **dict(zip(names, chain(*blocks), strict=True))}


def _listed(numbers: Any) -> Any:
    return numbers.tolist() if isinstance(numbers, (Tensor, np.ndarray)) else numbers


def _table_of_many(stacks: Iterable[tuple[list[int], Stack]], chosen: list[Measure]) -> dict[str, np.ndarray]:
    columns, sources, labels, blocks = None, [], [], []
    for indices, stack in stacks:
        names, values = _measured(stack, chosen)
        if columns not in (None, names):
            raise ValueError(f"{stack.name} gives other columns than image[0]; they must have the same bands")
        columns = names
        sources.append(np.repeat(indices, len(stack.regions) // len(indices)))
        labels.append(stack.regions.labels.cpu().numpy())
        blocks.append(np.concatenate(values))
    measured = zip(names, np.concatenate(blocks, axis=1), strict=True)
    return {"image": np.concatenate(sources), "label": np.concatenate(labels), **dict(measured)}


def _measured(stack: Stack, chosen: list[Measure]) -> tuple[list[str], list[np.ndarray]]:
    parts = [measure(stack) for measure in chosen]
    names = [name for part, _ in parts for name in part]
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"the column {name} would come twice; drop one, or name one as (prefix, feature)")
    return names, [values for _, values in parts]
