"""The pyramid's network is an ordinary one on enlarged maps, though it never enlarges them."""

import pytest
import torch
from torch.nn.functional import interpolate
from torch.testing import assert_close

from tests.kernels.cases import network
from torchtex._kernels.perceptron import reference


@pytest.mark.parametrize(("depths", "units"), [([1], [3, 1]), ([3, 5, 2], [48, 24, 2])])
def test_perceptron_is_a_network_on_enlarged_maps(depths, units):
    finest, coarser, layers = network(2, 11, 20, depths, units)
    *finer, stack = finest, *coarser
    for maps in reversed(finer):
        doubled = interpolate(stack, scale_factor=2.0, mode="bilinear")
        stack = torch.cat([maps, doubled[..., : maps.shape[2], : maps.shape[3]]], 1)
    vectors = stack.movedim(1, -1)
    for layer in layers:
        logits = vectors @ layer[:-1] + layer[-1]
        vectors = logits.relu()
    assert_close(reference(finest, coarser, layers), logits.movedim(-1, 1))
