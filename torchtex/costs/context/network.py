"""A small network over a pyramid of maps. Its first layer runs at each level's own resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from torchtex._kernels.backpropagation import as_layers, loss_gradient
from torchtex._kernels.perceptron import perceptron
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import halve

BATCH, RATE, DECAY = 512, 0.01, 0.5


class Network(nn.Module):
    """Two hidden layers, from the maps of all levels at a pixel to a logit per class."""

    first: Tensor  # each layer is (inputs + 1, outputs), with the bias in the last row
    second: Tensor
    third: Tensor

    def __init__(self, depths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.depths = list(depths)
        widths = [sum(depths), max(48, 2 * classes), max(24, 2 * classes), classes]
        for name, (inputs, outputs) in zip(("first", "second", "third"), pairwise(widths), strict=True):
            self.register_buffer(name, torch.zeros(inputs + 1, outputs))

    def forward(self, levels: Sequence[Tensor], stride: int) -> Tensor:
        """Logits `(B, classes, H / stride, W / stride)`, for a stride of 1 or 2."""
        finest, *coarser = levels
        if stride == 2:
            finest = concatenate([halve(finest), coarser.pop(0)], 1)
        return perceptron(finest, coarser, [self.first, self.second, self.third])

    def fit(
        self,
        vectors: Tensor,
        labels: Tensor,
        distrust: Tensor,
        nuisances: Tensor,
        steps: int,
        generator: torch.Generator,
    ) -> None:
        """Train on `(N, D)` vectors by AdamW, with noise added to them.

        Each input gets `distrust` `(D,)` times its own spread, and more goes along `(M, D)` `nuisances`.
        """

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator).to(vectors.device)

        spread, mean = torch.std_mean(vectors[:: 1 + len(vectors) // 8192], 0, correction=0)
        spread = spread + 1e-2
        noise = normal(4 * BATCH, len(mean)) * distrust * spread
        noise += normal(len(noise), len(nuisances)) @ nuisances
        order = torch.randperm(len(vectors), generator=generator)
        order = order.repeat(-(-max(steps * BATCH, len(noise)) // len(order))).to(vectors.device)
        # Whitened inputs need fewer steps.
        spread = spread * distrust.clamp(min=1)
        trial = ((vectors[order[: len(noise)]] - mean + noise) / spread).double()
        variances, axes = torch.linalg.eigh(trial.T @ trial / len(trial))
        whitening = ((axes * (variances + 0.05).rsqrt()) @ axes.T).float() / spread[:, None]
        vectors, noise = torch.addmm(-mean @ whitening, vectors, whitening), noise @ whitening

        layers = self.first, self.second, self.third
        widths = [len(mean), *(layer.shape[1] for layer in layers)]
        flat = torch.cat([normal(layer.numel()) * (0.5 / len(layer)) ** 0.5 for layer in layers])
        momentum, power = flat.new_zeros(2, len(flat))
        offsets = torch.randint(len(noise) - BATCH, (steps,), generator=generator).tolist()
        for step, (chosen, offset) in enumerate(zip(order.split(BATCH), offsets, strict=False), 1):
            gradient = loss_gradient(vectors, labels, chosen, noise[offset : offset + BATCH], flat, widths)
            rate = RATE * min(step / 10, 1 - (step - 1) / steps)
            momentum.lerp_(gradient, 0.1)
            power.lerp_(gradient.square_(), 0.01)
            debiased = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            flat.mul_(1 - rate * DECAY).addcmul_(momentum, (power + 1e-12).rsqrt_(), value=-debiased)

        weights = as_layers(flat, widths)
        first = whitening @ weights[0][:-1]
        self.first = torch.cat([first, weights[0][-1:] - mean @ first])
        self.second, self.third = weights[1].clone(), weights[2].clone()


def vectors_at(levels: Sequence[Tensor], y: Tensor, x: Tensor) -> Tensor:
    """The `(N, D)` values of one image's maps at these pixels, interpolated from each level."""
    height, width = levels[0].shape[2:]
    places = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 1).to(levels[0].device)
    values = [grid_sample(maps, places[None, None], "bilinear", "border", False) for maps in levels]
    return concatenate(values, 1)[0, :, 0].T
