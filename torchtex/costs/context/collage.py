"""Training images with borders, cut and pasted from samples that have none."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from torchtex.costs.examples import Example
from torchtex.features.filtering import gaussian_blur

SIDE = 256
CELLS = 3  # along each side
TURN, ZOOM, BLUR, GAIN, OFFSET = 0.1, 0.1, 0.9, 0.2, 0.2  # the largest changes made to a piece
DRIFT_WINDOW, USUAL_DRIFT = 32, 0.1  # in photographs, of the logarithm of fine contrast between such windows


def collages(
    samples: Sequence[Example], count: int, change: float, generator: torch.Generator
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Voronoi patchworks of samples, each with its mask and the fold of the place that each pixel came from.

    Pieces are turned, zoomed, blurred and relit, as `change` allows.
    """
    by_class = defaultdict(list)
    for image, mask in samples:
        by_class[int(mask.max())].append(torch.cat([image, gaussian_blur(image, 1.0) - image], 1))
    choices = {label: _turns(len(images), generator) for label, images in by_class.items()}
    turns, like = _turns(len(by_class), generator), samples[0].image
    made = []
    for _ in range(count):
        cells = _voronoi(generator)
        image, mask = like.new_empty(like.shape[1], SIDE, SIDE), torch.empty_like(cells)
        folds = torch.empty_like(cells)
        for cell in range(CELLS**2):
            y, x = (cells == cell).nonzero().T
            mask[y, x] = label = next(turns)
            source = by_class[label][next(choices[label])]
            image[:, y, x], folds[y, x] = _piece(source, torch.stack([x, y], 1).float(), change, generator)
        made.append((image[None], mask, folds))
    return made


def unevenness(samples: Sequence[Example]) -> float:
    """From 0 to 1: how much fine contrast drifts within the samples. Photographs give about 1.

    Training changes samples by this share of the usual amount, so even ones may differ subtly.
    """
    drifts = [0.0]
    for bands, _ in samples:
        side = min(DRIFT_WINDOW, max(min(bands.shape[2:]) // 2, 1))
        energy = avg_pool2d((bands - gaussian_blur(bands, 1.0))[:, :1].square(), side)
        drifts.append(float(energy.add(1e-6).log().std(correction=0)) / 2)
    return min(max(drifts) / USUAL_DRIFT, 1)


def _turns(count: int, generator: torch.Generator) -> Iterator[int]:
    while True:
        yield from torch.randperm(count, generator=generator).tolist()


def _voronoi(generator: torch.Generator) -> Tensor:
    corners = torch.cartesian_prod(torch.arange(CELLS), torch.arange(CELLS))
    sites = (corners + 0.1 + 0.8 * torch.rand(corners.shape, generator=generator)) * SIDE / CELLS
    down, across = (torch.arange(SIDE)[:, None, None] - sites).square().unbind(2)
    return (down[:, None] + across).min(2).indices


def _piece(
    with_blur: Tensor, places: Tensor, change: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """`(C, N)` values for a shape of `(N, 2)` pixels laid somewhere on a sample, and their quarters of it."""
    zoom, turn, blur, gain, offset, *where = (2 * torch.rand(7, generator=generator) - 1).tolist()
    # Resampling softens the finest grain, so pieces of even samples are mostly copied as they are.
    resampled = bool(torch.rand((), generator=generator) < change)
    zoom, turn, blur, gain = resampled * zoom, resampled * turn, change * blur, change * gain
    cos, sin = math.cos(TURN * turn), math.sin(TURN * turn)
    places = places @ (math.exp(ZOOM * zoom) * torch.tensor([[cos, -sin], [sin, cos]]))
    size = torch.tensor(with_blur.shape[:1:-1])
    low, high = places.T.contiguous().aminmax(dim=1)
    places = (2 * places - low - high + torch.tensor(where) * (size - high + low).clamp(min=0)) / size
    mode = "bicubic" if resampled else "nearest"
    values = grid_sample(with_blur, places[None, None].to(with_blur.device), mode, "reflection", False)
    sharp, softening = values[0, :, 0].chunk(2)
    piece = sharp + BLUR * blur * softening
    spread, level = torch.std_mean(piece, 1, correction=0, keepdim=True)
    piece = (piece - level) * math.exp(GAIN * gain) + level
    piece[0] += OFFSET * offset * spread[0]
    return piece, (places[:, 0] > 0) + 2 * (places[:, 1] > 0)
