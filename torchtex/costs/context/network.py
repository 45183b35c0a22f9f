"""A small network over a pyramid of maps. Its first layer runs at each level's own resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from torchtex._kernels.perceptron import perceptron
from torchtex.cues.source import Levels
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import halve


class Network(nn.Module):
    """From the maps of all levels at a pixel to a logit per class. `widths` are its layers', inputs first."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        for index, (inputs, outputs) in enumerate(pairwise(widths)):
            self.register_buffer(
                f"layer{index}", torch.zeros(inputs + 1, outputs)
            )  # the bias is the last row

    @property
    def layers(self) -> list[Tensor]:
        return list(self.buffers())

    def forward(self, levels: Levels, stride: int) -> Tensor:
        return apply_layers(self.layers, levels, stride)


def apply_layers(layers: list[Tensor], levels: Levels, stride: int) -> Tensor:
    """Logits `(B, classes, H / stride, W / stride)`, for a stride of 1 or 2."""
    finest, *coarser = levels
    if stride == 2:
        finest = concatenate([halve(finest), coarser.pop(0)], 1)
    return perceptron(finest, coarser, layers)
