"""A small network over a pyramid of maps. Its first layer runs at each level's own resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from torchtex.features.pyramid import double, halve

BATCH, RATE, DECAY = 512, 0.01, 0.5
STRIP = 1 << 14  # pixels whose hidden units fit in the CPU's cache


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
        weights = self.first[:-1].split(self.depths)
        hidden = _project(levels[-1], weights[-1]).add_(self.first[-1, :, None, None])
        for maps, weight in zip(levels[-2 : stride - 1 : -1], weights[-2 : stride - 1 : -1], strict=True):
            hidden = _project(maps, weight, double(hidden))
        finest, weight = levels[0], weights[0]
        if stride == 2:
            finest, weight = torch.cat([halve(finest), levels[1]], 1), torch.cat(weights[:2])
        count, _, height, width = finest.shape
        logits = finest.new_empty(count, self.third.shape[1], height, width)
        rows = 2 * max(STRIP // width // 2, 8) if finest.is_cpu else height
        for top in range(0, height, rows):
            start = max(top // 2 - 1, 0)
            above = double(hidden[:, :, start : (top + rows) // 2 + 1])[:, :, top - 2 * start :][:, :, :rows]
            units = _project(finest[:, :, top : top + rows], weight, above).movedim(1, -1)
            units = _layer(units.flatten(0, 2).relu_(), self.second).relu_()
            logits[:, :, top : top + rows] = (
                _layer(units, self.third).view(count, -1, width, logits.shape[1]).movedim(-1, 1)
            )
        return logits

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
        vectors, noise = (vectors - mean) @ whitening, noise @ whitening

        layers = self.first, self.second, self.third
        sizes = [layer.numel() for layer in layers]
        flat = torch.cat([normal(layer.numel()) * (0.5 / len(layer)) ** 0.5 for layer in layers])
        gradient, momentum, power = flat.new_zeros(3, len(flat))
        weights, slopes = (
            [part.view_as(layer) for part, layer in zip(whole.split(sizes), layers, strict=True)]
            for whole in (flat, gradient)
        )
        targets = torch.eye(self.third.shape[1], device=vectors.device)[labels]
        offsets = torch.randint(len(noise) - BATCH, (steps,), generator=generator).tolist()
        for step, (chosen, offset) in enumerate(zip(order.split(BATCH), offsets, strict=False), 1):
            inputs = vectors.index_select(0, chosen).add_(noise[offset : offset + BATCH])
            _backpropagate(inputs, targets.index_select(0, chosen), weights, slopes)
            rate = RATE * min(step / 10, 1 - (step - 1) / steps)
            momentum.lerp_(gradient, 0.1)
            power.lerp_(gradient.square(), 0.01)
            debiased = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            flat.mul_(1 - rate * DECAY).addcdiv_(momentum, power.sqrt().add_(1e-6), value=-debiased)

        first = whitening @ weights[0][:-1]
        self.first = torch.cat([first, weights[0][-1:] - mean @ first])
        self.second, self.third = weights[1].clone(), weights[2].clone()


def vectors_at(levels: Sequence[Tensor], y: Tensor, x: Tensor) -> Tensor:
    """The `(N, D)` values of one image's maps at these pixels, interpolated from each level."""
    height, width = levels[0].shape[2:]
    places = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 1).to(levels[0].device)
    values = [grid_sample(maps, places[None, None], "bilinear", "border", False) for maps in levels]
    return torch.cat([part[0, :, 0].T for part in values], 1)


def _project(maps: Tensor, weight: Tensor, base: Tensor | None = None) -> Tensor:
    """`base` plus the maps times `(D, units)`, stored channels last, where doubling is fastest."""
    rows, weight = maps.flatten(2).mT, weight.expand(len(maps), -1, -1)
    units = rows @ weight if base is None else base.movedim(1, -1).flatten(1, 2).baddbmm_(rows, weight)
    return units.unflatten(1, maps.shape[2:]).movedim(-1, 1)


def _layer(inputs: Tensor, weights: Tensor) -> Tensor:
    return torch.addmm(weights[-1], inputs, weights[:-1])


def _backpropagate(inputs: Tensor, targets: Tensor, weights: list[Tensor], slopes: list[Tensor]) -> None:
    """Fill `slopes` with the cross-entropy's gradient. At this size, autograd's own work dominates."""
    activations = [inputs]
    for layer in weights[:-1]:
        activations.append(_layer(activations[-1], layer).relu_())
    error = _layer(activations[-1], weights[-1]).T.softmax(0).T.sub_(targets)
    for below, layer, slope in reversed(list(zip(activations, weights, slopes, strict=True))):
        torch.mm(below.T, error, out=slope[:-1])
        torch.sum(error, 0, out=slope[-1])
        if below is not inputs:
            error = (error @ layer[:-1].T).mul_(below.sign())
