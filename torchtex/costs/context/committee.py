"""Training the network as a committee, each of whose members is kept from one fold of the labels.

The members' mean is one network with a wide hidden layer. It is steadier than any of them, and every labelled
pixel has a member that never saw it, so validation and calibration need no further training.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.adamw import adamw  # the optimiser's class would spend a second on importing the compiler

from torchtex._graphs import graphed_step
from torchtex.costs.context.folds import FOLDS

BATCH = 512
RATE, WARM_UP = 0.01, 10  # the rate rises for that many steps, then falls evenly to nothing
WEIGHT_DECAY = 0.5
BETAS = 0.9, 0.99  # a short memory suits a few hundred steps
NOISE_ROWS = 8 * BATCH  # drawing fresh noise would take longer than the step itself


class TrainingSet(NamedTuple):
    vectors: Tensor  # (N, D)
    labels: Tensor  # (N,)
    folds: Tensor  # (N,): the member that may not learn from each, or -1
    weights: Tensor  # (N,), on the CPU: how often each is drawn


class Inputs(NamedTuple):
    """How vectors are standardised for training, and the noise that is then added to them."""

    mean: Tensor  # (D,)
    scale: Tensor  # (D,)
    noise: Tensor  # (NOISE_ROWS, D), in the vectors' own units


class Committee(nn.Module):
    """Maps vectors `(N, D)` to each member's logits `(FOLDS, N, classes)`. `units` are a member's."""

    def __init__(self, depth: int, units: int, classes: int, generator: torch.Generator) -> None:
        super().__init__()

        def random(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape, generator=generator) / (3 * shape[-2]) ** 0.5)

        self.hidden, self.hidden_bias = random(depth, FOLDS * units), nn.Parameter(torch.zeros(FOLDS * units))
        self.output, self.output_bias = (
            random(FOLDS, units, classes),
            nn.Parameter(torch.zeros(FOLDS, 1, classes)),
        )
        self.trained = False

    def forward(self, vectors: Tensor) -> Tensor:
        units = torch.addmm(self.hidden_bias, vectors, self.hidden).relu_()
        return torch.baddbmm(self.output_bias, units.unflatten(1, (FOLDS, -1)).transpose(0, 1), self.output)

    def layers(self, member: int | None = None) -> list[Tensor]:
        """The layers of a `Network` that gives one member's logits, or the mean of them all."""
        members = slice(None) if member is None else slice(member, member + 1)
        hidden = torch.cat([self.hidden, self.hidden_bias[None]]).unflatten(1, (FOLDS, -1))[:, members]
        output = self.output[members] / hidden.shape[1]
        output = torch.cat([output.flatten(0, 1), self.output_bias[members].mean(0)])
        return [hidden.flatten(1).detach().contiguous(), output.detach()]

    def fit(
        self,
        data: TrainingSet,
        inputs: Inputs,
        steps: int,
        generator: torch.Generator,
        advance: Callable[[], object] = lambda: None,
    ) -> None:
        """Train by AdamW, from the last weights if there are any. `advance` is called after each step."""
        device = data.vectors.device
        vectors, noise = (data.vectors - inputs.mean).div_(inputs.scale), inputs.noise / inputs.scale
        targets = data.labels.where(data.folds != torch.arange(FOLDS, device=device)[:, None], -1)
        rows = torch.multinomial(data.weights, steps * BATCH, True, generator=generator).view(steps, BATCH)
        noise_rows = torch.randint(len(noise), (steps, BATCH), generator=generator)
        counted = torch.arange(steps)
        rates = RATE * torch.minimum((counted + 1) / WARM_UP, 1 - counted / steps)
        parameters: list[Tensor] = list(self.parameters())
        momenta, powers = ([torch.zeros_like(tensor) for tensor in parameters] for _ in range(2))
        counts = [tensor.new_zeros(()) for tensor in parameters]

        def step(rows: Tensor, noise_rows: Tensor, rate: Tensor) -> None:
            with torch.enable_grad():
                logits = self(vectors.index_select(0, rows).add_(noise.index_select(0, noise_rows)))
                losses = cross_entropy(logits.mT, targets[:, rows], ignore_index=-1, reduction="none")
                loss = losses.sum() / BATCH
                gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
            adamw(
                *(parameters, gradients, momenta, powers, [], counts),
                fused=True,
                capturable=device.type == "cuda",
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=rate,
                weight_decay=WEIGHT_DECAY,
                eps=1e-8,
                maximize=False,
            )

        if self.trained:
            self._rescale(-inputs.mean / inputs.scale, 1 / inputs.scale)
        take_step = graphed_step(step, device)
        try:
            for arguments in zip(rows.to(device), noise_rows.to(device), rates.to(device), strict=True):
                take_step(*arguments)
                advance()
        finally:
            self._rescale(inputs.mean, inputs.scale)
            self.trained = True

    def _rescale(self, mean: Tensor, scale: Tensor) -> None:
        """What took `(vectors - mean) / scale` now takes the vectors themselves."""
        self.hidden.div_(scale[:, None])
        self.hidden_bias.sub_(mean @ self.hidden)
