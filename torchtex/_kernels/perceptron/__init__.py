"""A small network at each pixel of a pyramid. Its first layer runs at each level's own resolution."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from torchtex._kernels.dispatch import primitive


def reference(finest: Tensor, coarser: list[Tensor], layers: list[Tensor]) -> Tensor:
    """Maps `(B, D, H, W)`, and others each half the last, rounded up, to `(B, outputs, H, W)`.

    A layer is `(inputs + 1, outputs)` with its bias last, and a ReLU lies between two. The first one's inputs
    are the maps of every level in turn, doubled bilinearly to the finest's size.
    """
    levels = [finest, *coarser]
    weights = layers[0][:-1].split([maps.shape[1] for maps in levels])
    units = levels[-1].movedim(1, -1) @ weights[-1] + layers[0][-1]  # channels last double fastest
    for maps, weight in zip(levels[-2::-1], weights[-2::-1], strict=True):
        doubled = interpolate(units.movedim(-1, 1), scale_factor=2.0, mode="bilinear").movedim(1, -1)
        units = (maps.movedim(1, -1) @ weight).add_(doubled[:, : maps.shape[2], : maps.shape[3]])
    for layer in layers[1:]:
        units = torch.addmm(layer[-1], units.flatten(0, 2).relu_(), layer[:-1]).unflatten(0, units.shape[:3])
    return units.movedim(-1, 1)


def empty_outputs(finest: Tensor, coarser: list[Tensor], layers: list[Tensor]) -> Tensor:
    return finest.new_empty(finest.shape[0], layers[-1].shape[1], *finest.shape[2:])


perceptron = primitive("perceptron", reference, empty_outputs)
