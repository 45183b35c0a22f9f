"""Relaxation: smooth labels from a blur and a softmax, so that the work never leaves the device."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import pad

from torchtex._checks import check_choice, check_float
from torchtex._modes import holds_values
from torchtex.cues.depth import depth_mean
from torchtex.features.descriptor import at_least_single
from torchtex.features.filtering import gaussian_blur
from torchtex.features.pyramid import double, halve
from torchtex.features.tiling import in_tiles


class Stage(NamedTuple):
    rounds: int
    sigma: float  # of the blur, in the level's own cells
    sharpness: float  # the inverse temperature, for each pixel along a cell's side
    tension: float  # what a unit of blurred agreement is worth, in edges between eight neighbours


# From the pixels to cells of 8. They gave the lowest energy for their time on mosaics.
# The first one's tension is what a cut charges for a line of one pixel, so both keep the same lines.
STAGES = Stage(2, 1.0, 2.6, 6), Stage(4, 1.6, 1.9, 7.5), Stage(4, 1.35, 2.5, 7.5), Stage(8, 1.3, 0.85, 7.5)
EDGES_CUT = {8: 1.0, 4: 0.41}  # by a border, for each connectivity
CELL_COST = 9.0  # in edges: no pixel pays more to join its neighbours, so none should weigh more in its cell
PIXEL_COST = 30.0  # in edges: dearer labels are out of reach, and their shares would be slow denormal numbers
SHALLOWEST, DEEPEST = 0.25, 0.8  # in slices: a narrower blur does nothing, and a wider needs a deeper halo
# On the CPU, more costs than this go in tiles, whose memory is reused. Beyond the halo, a cost rarely sways.
CACHED_COSTS, FEWEST_PIXELS, HALO = 1 << 22, 1 << 19, 64
CELL = 2 ** (len(STAGES) - 1)


def relax(costs: Tensor, weight: float, *, connectivity: int = 8, gap: float | None = None) -> Tensor:
    """Labels (B, H, W) of low `potts_energy` for costs (B, C, H, W), on their device and in one graph.

    It is annealed threshold dynamics on a pyramid (Merriman, Bence and Osher, 1992; Esedoglu and Otto, 2015).
    A cost of +inf forbids its label, and a pixel with a NaN cost follows its neighbours.
    """
    check_float(costs, "costs", "B, C, H, W")
    check_choice(connectivity, "connectivity", (4, 8))
    if not isinstance(weight, (int, float)) or not 0 <= weight < math.inf:
        raise ValueError(f"weight must be a number of at least 0, got {weight!r}")
    if gap is not None and not (isinstance(gap, (int, float)) and gap > 0):
        raise ValueError(f"gap must be a number above 0, got {gap!r}")
    if not weight or not costs.numel():
        return costs.min(1).indices
    costs = at_least_single(costs.detach())
    if gap or not costs.is_cpu or not holds_values(costs):
        return _relaxed(costs, weight, connectivity, gap)
    pixels = max(CACHED_COSTS // costs.shape[1], FEWEST_PIXELS)
    return in_tiles(lambda tile: _relaxed(tile, weight, connectivity, None), costs, pixels, HALO, CELL)


def _relaxed(costs: Tensor, weight: float, connectivity: int, gap: float | None) -> Tensor:
    height, width = costs.shape[2:]
    gains = ((costs.amin(1, keepdim=True) - costs) / weight).clamp_(min=-PIXEL_COST).nan_to_num_(0)
    if height % CELL or width % CELL:
        gains = pad(gains, (0, -width % CELL, 0, -height % CELL), "replicate")
    levels = [gains, halve(gains.clamp(min=-CELL_COST))]
    while len(levels) < len(STAGES):
        levels.append(halve(levels[-1]))

    logits = None
    for level, (rounds, sigma, sharpness, tension) in reversed(list(enumerate(STAGES))):
        evidence = levels[level] * (sharpness * 2**level)
        logits = evidence if logits is None else double(logits)
        for _ in range(rounds):
            agreement = gaussian_blur(logits.softmax(1), sigma)
            if gap and (deep := min(sigma * 2**level / gap, DEEPEST)) > SHALLOWEST:
                agreement = depth_mean(agreement, deep)
            logits = evidence.add(agreement, alpha=sharpness * tension * EDGES_CUT[connectivity] / sigma)
    assert logits is not None
    return logits[..., :height, :width].max(1).indices
