"""The primitives of the default's networks, whose arguments do not fit the table in `cases.py`."""

from itertools import pairwise

import pytest
import torch
from torch.nn.functional import interpolate
from torch.testing import assert_close

from torchtex._kernels.perceptron import perceptron

each_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "reference"])


def random_layers(widths):
    return [torch.randn(inputs + 1, units) / inputs**0.5 for inputs, units in pairwise(widths)]


def plain_network(vectors, layers):
    for layer in layers:
        logits = vectors @ layer[:-1] + layer[-1]
        vectors = logits.relu()
    return logits


@each_precision
@pytest.mark.parametrize(
    ("depths", "coarsest", "units"),
    [([1], (1, 1), [3, 1]), ([3, 5, 2], (1, 1), [48, 24, 2]), ([4, 7, 9], (5, 11), [50, 26, 25])],
)
def test_perceptron_is_a_network_on_enlarged_maps(device, dtype, depths, coarsest, units):
    zooms = [2**level for level in reversed(range(len(depths)))]
    levels = [
        torch.randn(2, depth, zoom * coarsest[0], zoom * coarsest[1]).to(device, dtype)
        for depth, zoom in zip(depths, zooms, strict=True)
    ]
    widths = [sum(depths), *units]
    layers = [layer.to(device, dtype) for layer in random_layers(widths)]
    stack = levels[-1]
    for maps in levels[-2::-1]:
        stack = torch.cat([maps, interpolate(stack, scale_factor=2.0, mode="bilinear")], 1)
    result = perceptron(levels[0], levels[1:], layers)
    assert_close(result, plain_network(stack.movedim(1, -1), layers).movedim(-1, 1))
    assert_close(perceptron(levels[0][1:], [maps[1:] for maps in levels[1:]], layers), result[1:])
    torch.library.opcheck(torch.ops.torchtex.perceptron.default, (levels[0], levels[1:], layers))
