"""The gradient of a small network's cross-entropy. At this size, autograd's own work would dominate."""

from itertools import pairwise

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive


def as_layers(flat: Tensor, widths: list[int]) -> list[Tensor]:
    """Views `(inputs + 1, outputs)`, each with its bias last, of the weights of layers of these widths."""
    parts = flat.split([(inputs + 1) * outputs for inputs, outputs in pairwise(widths)])
    return [part.view(-1, outputs) for part, outputs in zip(parts, widths[1:], strict=True)]


def reference(
    vectors: Tensor, labels: Tensor, chosen: Tensor, noise: Tensor, weights: Tensor, widths: list[int]
) -> Tensor:
    """The gradient in the flat `weights` of the loss over `vectors[chosen] + noise`. Units are ReLU."""
    gradient, layers = torch.empty_like(weights), as_layers(weights, widths)
    activations = [vectors.index_select(0, chosen).add_(noise)]
    for layer in layers[:-1]:
        activations.append(torch.addmm(layer[-1], activations[-1], layer[:-1]).relu_())
    error = torch.addmm(layers[-1][-1], activations[-1], layers[-1][:-1]).softmax(1)
    error.scatter_add_(1, labels[chosen, None], error.new_full((len(chosen), 1), -1))
    for below, layer, slope in reversed(
        list(zip(activations, layers, as_layers(gradient, widths), strict=True))
    ):
        torch.mm(below.T, error, out=slope[:-1])
        torch.sum(error, 0, out=slope[-1])
        if below is not activations[0]:
            error = (error @ layer[:-1].T).mul_(below.sign())
    return gradient


def empty_gradient(
    vectors: Tensor, labels: Tensor, chosen: Tensor, noise: Tensor, weights: Tensor, widths: list[int]
) -> Tensor:
    return torch.empty_like(weights)


loss_gradient = primitive("loss_gradient", reference, empty_gradient)
