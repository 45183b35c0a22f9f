"""The second opinion on a slice: its own cues, the depth around it, and the guess in its neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from torchtex._tiles import tiles
from torchtex.costs.context.folds import FOLDS
from torchtex.costs.context.network import Network
from torchtex.costs.context.scorer import ContextScorer
from torchtex.costs.scorer import CACHED_PIXELS, enlarged
from torchtex.cues.depth import depth_mean, depth_radius, widened, within
from torchtex.cues.source import Levels
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import halve, pyramid

# Saved models rest on these.
BANDS, SCALES = 3, 4  # that are averaged along the depth, over 1, 2, 4 and 8 pixels' length
SIGMAS = (
    0.6,
    3.2,
)  # the limits of that, in slices: the least still sees a neighbour, and the most sets the halo
NEIGHBOURS = 1.0  # the sigma of the mean of the neighbours' guesses, in slices
DEAREST = 8.0  # the least log-probability of a guess, negated
LOGARITHM = 0.25  # brings log-probabilities to the range of probabilities

GPU_PIXELS = 1 << 23  # that are scored at once


class Surroundings(NamedTuple):
    """What some slices `(D, C, H, W)` are scored by."""

    bands: Tensor
    near: Tensor  # their mean over the nearest slices
    halved: Tensor  # their wider means, the guess, and the neighbours' guess

    def stacked(self) -> Tensor:
        """As one image, which training can zoom and relight."""
        return torch.cat([self.bands, self.near, enlarged(self.halved, 2)], 1)


class DepthScorer(nn.Module):
    """Auto-context (Tu and Bai, 2010) across slices that lie `gap` pixels apart.

    Its methods take the scorer of `planes`, which gives the cues and the first guess.
    """

    def __init__(self, planes: ContextScorer, gap: float) -> None:
        super().__init__()
        self.sigmas = [min(max(2**scale / gap, SIGMAS[0]), SIGMAS[1]) for scale in range(SCALES)]
        self.deep_bands = min(planes.bands.count, BANDS)
        self.kinds = [
            kinds + ["mean"] * self.deep_bands + ["guess"] * 4 * planes.classes * bool(level)
            for level, kinds in enumerate(planes.kinds)
        ]
        self.network = Network([sum(map(len, self.kinds)), FOLDS * planes.units, planes.classes])

    @property
    def radius(self) -> int:
        """In slices."""
        return depth_radius(max(*self.sigmas, NEIGHBOURS))

    def forward(self, planes: ContextScorer, bands: Tensor, wanted: slice) -> Tensor:
        """The costs of the `wanted` slices of `(D, C, H, W)`, whose sides are whole cells."""
        guessed = guessed_for(wanted, len(bands))
        guess = bands.new_empty(
            guessed.stop - guessed.start, planes.classes, *(n // 2 for n in bands.shape[2:])
        )
        for part in batches(guessed, bands):
            guess[within(part, guessed)] = planes.network(planes.levels(bands[part]), 2)
        guess, halves = guess_maps(guess), halve(bands[:, : self.deep_bands])
        costs = bands.new_empty(wanted.stop - wanted.start, planes.classes, *bands.shape[2:])
        for part in batches(wanted, bands):
            levels = self.levels(planes, self.surroundings(bands, halves, part, guess, guessed))
            costs[within(part, wanted)] = planes.costs(self.network(levels, 1), levels, 0)
        return costs

    def surroundings(
        self, bands: Tensor, halves: Tensor, wanted: slice, guess: Tensor, guessed: slice
    ) -> Surroundings:
        """`halves` are the deep bands, halved, and `guess` holds the `guess_maps` of the slices `guessed`."""
        own = within(wanted, guessed)
        halved = [depth_mean(halves, sigma, wanted) for sigma in self.sigmas[1:]]
        halved += [guess[own], depth_mean(guess, NEIGHBOURS, own, others=True)]
        near = depth_mean(bands[:, : self.deep_bands], self.sigmas[0], wanted)
        return Surroundings(bands[wanted], near, torch.cat(halved, 1))

    def unstacked(self, planes: ContextScorer, stacked: Tensor) -> Surroundings:
        count = planes.bands.count
        bands, near, rest = stacked.tensor_split([count, count + self.deep_bands], 1)
        return Surroundings(bands.contiguous(), near, avg_pool2d(rest, 2))

    def levels(self, planes: ContextScorer, surroundings: Surroundings) -> Levels:
        """Each level's cues, the mean over as much depth as its cells are wide, and the guesses."""
        finest, *coarser = planes.levels(surroundings.bands)
        levels = [concatenate([finest, surroundings.near], 1)]
        for scale, (cues, maps) in enumerate(
            zip(coarser, pyramid(surroundings.halved, len(coarser)), strict=True)
        ):
            *means, guesses = maps.tensor_split([self.deep_bands * count for count in range(1, SCALES)], 1)
            levels.append(concatenate([cues, means[min(scale, SCALES - 2)], guesses], 1))
        return levels


def guessed_for(wanted: slice, depth: int) -> slice:
    return widened(wanted, depth_radius(NEIGHBOURS), depth)


def guess_maps(logits: Tensor) -> Tensor:
    logarithms = logits.log_softmax(1).clamp_(min=-DEAREST)
    return torch.cat([logarithms.exp(), logarithms.mul_(LOGARITHM)], 1)


def batches(span: slice, slices: Tensor) -> list[slice]:
    """`span` in parts that fill a CPU's cache, or keep a GPU busy."""
    count = max((CACHED_PIXELS if slices.is_cpu else GPU_PIXELS) // slices.shape[2:].numel(), 1)
    parts = (tile.core[0] for tile in tiles([span.stop - span.start], [count]))
    return [slice(span.start + part.start, span.start + part.stop) for part in parts]
