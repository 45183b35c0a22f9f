"""The default's model: a small U-Net (Ronneberger et al., 2015) over colour and half-disc gradients."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, pixel_shuffle

from torchtex._kernels.filter import convolve
from torchtex.features.pyramid import double, pyramid

SCALES, ORIENTATIONS = 3, 4
CELL = 16  # the side of the coarsest level's pixels


def network_inputs(lab: Tensor, cues: Sequence[nn.Module]) -> list[Tensor]:
    """The image, then the cues of each level of its pyramid, pooled to half that level's size."""
    levels = pyramid(lab, SCALES)
    return [lab, *(torch.cat([avg_pool2d(cue(level), 2) for cue in cues], 1) for level in levels)]


class Network(nn.Module):
    """Maps `network_inputs`, whose sides are multiples of `CELL`, to logits `(B, 1, H, W)`."""

    def __init__(self, cues: int) -> None:
        super().__init__()
        depth = cues * ORIENTATIONS
        shapes = {
            "colour": (16, 3, 4),
            "enter2": (16, 16 + depth, 3),
            "enter4": (32, 16 + depth, 3),
            "mix4": (32, 32, 3),
            "enter8": (32, 32 + depth, 3),
            "mix8": (32, 32, 3),
            "enter16": (32, 32, 3),
            "mix16": (32, 32, 3),
            "leave8": (32, 32, 3),
            "leave4": (16, 32, 3),
            "leave2": (16, 16, 3),
            "logits": (4, 16, 3),
        }
        self.kernels, self.biases = nn.ParameterDict(), nn.ParameterDict()
        self.add_layers(shapes)

    def add_layers(self, shapes: Mapping[str, tuple[int, int, int]]) -> None:
        """Each has so many outputs and inputs, and a kernel of that side."""
        for name, (outputs, inputs, side) in shapes.items():
            self.kernels[name] = nn.Parameter(torch.zeros(outputs, inputs, side, side), requires_grad=False)
            self.biases[name] = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.logits(inputs)

    def logits(self, inputs: Sequence[Tensor], guide: Tensor | None = None) -> Tensor:
        """A `guide` is added to the maps at an eighth of the resolution."""
        lab, *cues = (maps.contiguous(memory_format=torch.channels_last) for maps in inputs)
        at2 = self._layer("enter2", torch.cat([self._layer("colour", 8 * lab, 2), _scaled(cues[0])], 1))
        at4 = self._level(4, torch.cat([max_pool2d(at2, 2), _scaled(cues[1])], 1))
        at8 = self._level(8, torch.cat([avg_pool2d(at4, 2), _scaled(cues[2])], 1))
        at8 = at8 if guide is None else at8 + guide
        maps = self._level(16, avg_pool2d(at8, 2))
        for name, skipped in ("leave8", at8), ("leave4", at4), ("leave2", at2):
            maps = self._layer(name, double(maps).add_(skipped))
        return pixel_shuffle(self._convolve("logits", maps), 2).float()

    def _level(self, cell: int, maps: Tensor) -> Tensor:
        maps = self._layer(f"enter{cell}", maps)
        return maps + self._layer(f"mix{cell}", maps)

    def _layer(self, name: str, maps: Tensor, stride: int = 1) -> Tensor:
        return self._convolve(name, maps, stride).relu_()

    def _convolve(self, name: str, maps: Tensor, stride: int = 1) -> Tensor:
        kernels = self.kernels[name]
        return convolve(maps, kernels, self.biases[name], stride, (kernels.shape[2] - 1) // 2)


def _scaled(cues: Tensor) -> Tensor:
    return (4 * cues).sub_(0.5)
