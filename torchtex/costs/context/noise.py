"""The noise that training adds to the cues, so that the network rests on what will hold in other images.

Large windows give few independent examples, and a network would learn them by heart. So noise drowns each
level of the pyramid unless the labels cover many times more of its cells than it has maps.
"""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torchtex.costs.context.committee import NOISE_ROWS, Inputs
from torchtex.costs.examples import class_counts
from torchtex.cues.bands import Bands

# Standard deviations of noise, in units of a cue's spread within the classes.
NOISE = {"direction": 3.0, "guess": 0.15}  # most things lie another way in the next image
USUAL_NOISE = 0.5
CELLS_A_MAP = 10  # with this many independent cells for each map of a level, its noise is one spread more
COUNTED_APART = "guess", "token"  # so that their number does not drown the other maps of their level
OUTSTANDING = 1.5  # times the mean separation of a level's maps
LEAST_SPREAD = 0.05  # of a cue's whole spread, for classes that are all but flat
FAINT = 0.003  # a spread that is only rounding
CAST = 0.45  # of each channel, as another stain, lamp or season shifts it
CONTRAST = 0.15  # of the logarithm of a whole image's contrast
CAST_CHANNELS = 6  # beyond this many, channels no longer shift each on its own
# Collages are already varied, and their textures differ subtly, but they show the same samples over again.
COLLAGE_NOISE, COLLAGE_CAST, COLLAGE_REPEATS = 0.15, 0.25, 2.5
PICTURED_BANDS = 6  # beyond this many, a network's picture shows little of them, and its tokens count less
MEASURED_ROWS = 16_000  # means and variances need no more


def training_inputs(
    vectors: Tensor,
    labels: Tensor,
    images: Tensor,
    kinds: Sequence[Sequence[str]],
    cells: Tensor,
    cast: Tensor,
    generator: torch.Generator,
    collaged: bool = False,
) -> Inputs:
    """For `(N, D)` vectors of these `kinds`, with the class and the image of each.

    `cells` are the independent examples at each level, and `cast` is from `colour_casts`.
    """
    step = 1 + len(vectors) // MEASURED_ROWS
    vectors, labels, images = vectors[::step], labels[::step], images[::step]
    residuals = vectors - _group_means(vectors, labels)[labels]
    mean = vectors.mean(0)
    whole = ((vectors - mean).square().mean(0) + FAINT**2).sqrt()  # several times as quick as `std`
    within = torch.maximum((residuals.square().mean(0) + FAINT**2).sqrt(), LEAST_SPREAD * whole)

    variances, separations = [], 1 - (within / whole).square()
    for level, separation, count in zip(
        kinds, separations.split(list(map(len, kinds))), cells.tolist(), strict=True
    ):
        groups = [kind if kind in COUNTED_APART else "" for kind in level]
        maps = vectors.new_tensor([groups.count(group) for group in groups])
        least = vectors.new_tensor([NOISE.get(kind, USUAL_NOISE) for kind in level])
        if collaged:
            least, count = least.clamp(max=COLLAGE_NOISE), count / COLLAGE_REPEATS
        # A map that stands out by telling the classes apart on its own is spared, as one band of many may be.
        merit = (separation / (separation.mean() + 1e-8) / OUTSTANDING).clamp(min=1)
        variances.append((least / merit).square() + CELLS_A_MAP * maps / count / merit)
    spreads = within * torch.cat(variances).sqrt()

    # Whole images differ along a few directions: those seen among these images, colour and contrast.
    shifts = _group_means(residuals, images)
    intensities = [index for index, kind in enumerate(chain(*kinds)) if kind == "intensity"]
    casts = vectors.new_zeros(len(cast), len(mean))
    first = intensities[0]
    casts[:, intensities] = cast.repeat(1, len(kinds)) * within[first] / whole[first]
    contrast = vectors.new_tensor([[CONTRAST * (kind == "contrast") for kind in chain(*kinds)]])
    changes = torch.cat([casts, contrast]) * (COLLAGE_CAST if collaged else 1)
    directions = torch.cat([shifts / len(shifts) ** 0.5, changes])

    def normal(columns: int) -> Tensor:
        return torch.randn(NOISE_ROWS, columns, generator=generator).to(vectors.device)

    noise = torch.addmm(normal(len(mean)).mul_(spreads), normal(len(directions)), directions)
    muting = max(kinds[0].count("intensity") / PICTURED_BANDS, 1)
    scales = vectors.new_tensor([muting if kind == "token" else 1 for kind in chain(*kinds)])
    return Inputs(mean, scales * within.hypot(spreads), noise)


def colour_casts(bands: Bands) -> Tensor:
    """`(channels, bands)`: how the bands move when each channel shifts by its usual amount."""
    return CAST * min(CAST_CHANNELS / len(bands.spread), 1) * (bands.matrix * bands.spread).T


def independent_cells(touched: Sequence[Tensor]) -> Tensor:
    """For each level, about how many separate examples the labels give, from each mask's `touched_cells`."""
    counts = torch.stack(list(touched)).sum(0)
    return counts.sqrt().sum(1).square() / counts.shape[1]  # a large class cannot make up for a small one


def touched_cells(mask: Tensor, classes: int, levels: int) -> Tensor:
    """`(levels, classes)`: how many of a level's cells hold pixels of a class."""
    counts = torch.zeros(levels, classes)
    for label in class_counts([mask], classes).nonzero()[:, 0].tolist():
        touched = mask == label
        for level in range(levels):
            counts[level, label] = touched.count_nonzero()
            touched = _any_of_four(touched)
    return counts


def _any_of_four(flags: Tensor) -> Tensor:
    for _ in range(2):
        joined = flags[::2].clone()
        joined[: len(flags) // 2] |= flags[1::2]
        flags = joined.T
    return flags


def _group_means(vectors: Tensor, groups: Tensor) -> Tensor:
    members = one_hot(groups).T.to(vectors)
    return members @ vectors / members.sum(1, keepdim=True).clamp(min=1)
