"""Where a stroke would teach a model most.

The most doubtful pixels are oddities and borders, and can teach less than random ones. So a place is worth
the doubt of all the pixels that are more like it than like any stroke: uncertainty herding (Bae, Oliveira
and Sutherland, 2025).
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from torchtex.costs.context.kept import KeptCues
from torchtex.costs.context.pieces import Piece
from torchtex.costs.context.strokes import Strokes, unlabelled_points

POINTS = 2000  # that are compared with each other
LEAST_DOUBT = 0.2  # with few strokes, a model is sure of much that is wrong
RARITY = 0.5  # a pixel counts by this power of its class's rarity, as small classes matter as much as large
WIDTH = 0.5  # of the kernel, in mean squared distances between pixels


def candidates(
    kept: KeptCues, strokes: Mapping[Piece, Strokes]
) -> tuple[list[tuple[int, tuple[int, ...]]], Tensor]:
    """Unpainted places, as an image and a pixel, and their cues: on the kept pieces, and a sample of all."""
    held = {*kept.lattices.entries, *kept.plain.entries, *kept.pieces.sample}
    pieces = [piece for pieces in kept.pieces.of_image for piece in pieces if piece in held]
    area, generator = sum(math.prod(piece.size) for piece in pieces), torch.Generator().manual_seed(kept.seed)
    places, cues = [], []
    for piece in pieces:
        lattice, (rows, columns) = kept.lattice(piece), piece.tile.padded
        free = unlabelled_points(piece, strokes, kept).nonzero()[:, 0]
        count = math.ceil(POINTS * math.prod(piece.size) / area)
        chosen = free[torch.randperm(len(free), generator=generator)[:count]]
        y, x = lattice.y.take(chosen) + rows.start, lattice.x.take(chosen) + columns.start
        places += [(piece.image, (*piece.page, *pixel)) for pixel in torch.stack([y, x], 1).tolist()]
        cues.append(lattice.vectors[chosen])
    return places, torch.cat(cues)


def worth(vectors: Tensor, logits: Tensor, taught: Tensor) -> Tensor:
    """For pixels with these `(N, D)` cues and `(N, classes)` logits. `taught` are cues on the strokes."""
    spread, mean = torch.std_mean(vectors, 0, correction=0)
    points, taught = ((cues - mean) / (spread + 1e-6) for cues in (vectors, taught))
    width = WIDTH * 2 * vectors.shape[1]

    def likeness(others: Tensor) -> Tensor:
        return torch.cdist(others, points).square_().div_(-width).clamp_(min=-30).exp_()

    probabilities = logits.softmax(1)
    first, second = probabilities.topk(2).values.T
    rarity = probabilities @ (probabilities.mean(0) + 0.01) ** -RARITY
    return likeness(points).sub_(likeness(taught).amax(0)).relu_() @ (
        (1 - first + second + LEAST_DOUBT) * rarity
    )
