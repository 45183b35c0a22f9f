"""Training the network on random crops, by orthogonalised momentum (Muon: Jordan et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.lr_scheduler import LambdaLR

from torchtex.boundaries.network import CELL, ORIENTATIONS, SCALES, Network

CROP, BATCH = 160, 4
RATE, DECAY, MOMENTUM = 0.012, 0.03, 0.92
BIAS_RATE = 0.25  # of the kernels' rate
WARM_UP, COOLING = 20, 0.7  # the rate rises for this many steps, and falls to zero over this share of them
GREY_SHARE = 0.15
BOUNDARY_WEIGHT = 2.0


def initialise(network: Network, generator: torch.Generator) -> None:
    for kernel in network.kernels.values():
        kernel.copy_(torch.randn(kernel.shape, generator=generator) / kernel[0].numel() ** 0.5)
    network.biases["logits"].fill_(-3)


def train(
    network: Network,
    examples: Sequence[Sequence[Tensor]],
    chromatic: Sequence[bool],
    steps: int,
    generator: torch.Generator,
    rate: float,
) -> None:
    """An example is one image's `network_inputs`, then its target, which is negative where unknown.

    `chromatic` tells which cues vanish in a grey image.
    """
    kernels = list(network.kernels.values())
    matrices = [kernel.detach().view(len(kernel), -1) for kernel in kernels]  # Muon takes only these
    optimisers = (
        torch.optim.Muon(matrices, rate, weight_decay=DECAY, momentum=MOMENTUM),
        torch.optim.Adam(network.biases.parameters(), rate * BIAS_RATE, betas=(0.9, 0.99)),
    )
    schedules = [
        LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP, 1, (1 - step / steps) / COOLING))
        for optimiser in optimisers
    ]
    device = kernels[0].device
    in_grey = (~torch.tensor(chromatic, device=device)).repeat_interleave(ORIENTATIONS)[:, None, None]
    network.requires_grad_(True)
    for _ in range(steps):
        chosen = torch.randint(len(examples), (BATCH,), generator=generator).tolist()
        side = min(CROP, *(length for index in chosen for length in examples[index][0].shape[2:]))
        crops = [_varied(_crop(examples[index], side, generator), in_grey, generator) for index in chosen]
        *inputs, target = (torch.cat(maps) for maps in zip(*crops, strict=True))
        weight = (1 + (BOUNDARY_WEIGHT - 1) * target) * (target >= 0)
        share = BOUNDARY_WEIGHT * target / weight.clamp(min=1)
        binary_cross_entropy_with_logits(network(inputs), share, weight).backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.flatten(1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        network.zero_grad()
    network.requires_grad_(False)


def _crop(example: Sequence[Tensor], side: int, generator: torch.Generator) -> list[Tensor]:
    height, width = example[0].shape[2:]
    unit = CELL // 2  # the coarsest cue's pixels
    top, left = (
        unit * int(torch.randint((length - side) // unit + 1, (), generator=generator))
        for length in (height, width)
    )
    cells = [height // maps.shape[2] for maps in example]
    return [
        maps[..., top // cell : (top + side) // cell, left // cell : (left + side) // cell]
        for maps, cell in zip(example, cells, strict=True)
    ]


def _varied(example: Sequence[Tensor], in_grey: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Mirrored, turned, dimmed or made grey. Each change of the image only reorders or blanks its cues."""
    across, down, turned, grey, gain = torch.rand(5, generator=generator).tolist()
    order = torch.arange(ORIENTATIONS)
    for axis, draw in (3, across), (2, down):
        if draw < 0.5:
            example, order = [maps.flip(axis) for maps in example], order[-torch.arange(ORIENTATIONS)]
    if turned < 0.5:
        example, order = [maps.mT for maps in example], order[ORIENTATIONS // 2 - torch.arange(ORIENTATIONS)]
    lab, cues = example[0], example[1 : 1 + SCALES]
    lab = lab * (0.75 + gain / 2)
    cues = [maps.unflatten(1, (-1, ORIENTATIONS))[:, :, order].flatten(1, 2) for maps in cues]
    if grey < GREY_SHARE:
        lab[:, 1:] = 0
        cues = [maps * in_grey for maps in cues]
    return [lab, *cues, *example[1 + SCALES :]]
