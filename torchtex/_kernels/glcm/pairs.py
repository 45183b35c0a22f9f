"""The reference for co-occurrence: pairs of grey levels, in groups, to the totals that `statistics` takes."""

import torch
from torch import Tensor


def pair_totals(
    groups: Tensor, first: Tensor, second: Tensor, count: int, levels: int, *, histograms: bool = True
) -> Tensor:
    """For each pair, its group below `count` and its two levels, to `(count, SUMS)`. Negatives are left out.

    Sorting finds the cells that occur, so memory does not grow with the number of levels.
    Without `histograms`, the last three totals, which take three more sorts, are 0.
    """
    low, high = first.minimum(second), first.maximum(second)
    keys = (groups.long() * levels + low) * levels + high
    keys, found = keys[(low >= 0) & (groups >= 0)].unique(return_counts=True)
    groups, low, high = keys // levels**2, keys // levels % levels, keys % levels
    found = found.to(widest_float(found.device))

    def total(values: Tensor | int) -> Tensor:
        return found.new_zeros(count).index_add_(0, groups, found * values)

    def information(*values: Tensor) -> Tensor:
        if not histograms:
            return found.new_zeros(count)
        bins, places = (groups * 2 * levels + torch.stack(values)).unique(return_inverse=True)
        alike = found.new_zeros(len(bins)).index_add_(0, places.flatten(), found.repeat(len(values)))
        return total((len(values) * pairs[groups] / alike[places]).log().mean(0))

    pairs, gaps = total(1), (high - low).to(found.dtype)
    origin = (total(low + high) / pairs.clamp(min=1)).round()
    sums = low + high - origin[groups]
    shares = found.where(low == high, found / 2) / pairs[groups]  # unequal levels fill two cells
    moments = [total(gaps), total(gaps**2), total(1 / (1 + gaps**2)), origin]
    moments += [total(sums**power) for power in (1, 2, 3, 4)]
    informations = total((1 / shares).log()), information(low, high), information(low + high)
    return torch.stack([pairs, *moments, total(shares), *informations, information(high - low)], 1)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def overlap(shape: tuple[int, ...], step: tuple[int, ...]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where in an array the pixels lie that have a partner one `step` away, and where their partners lie."""
    here, there = [], []
    for length, shift in zip(shape, step, strict=True):
        start, span = max(-shift, 0), max(length - abs(shift), 0)
        here.append(slice(start, start + span))
        there.append(slice(start + shift, start + shift + span))
    return tuple(here), tuple(there)
