import pytest
import torch

from torchtex._kernels.perceptron import cpu, perceptron, reference


@pytest.mark.parametrize("levels", [1, 2, 3, 5])
def test_strips_join_without_a_seam(levels, monkeypatch):
    monkeypatch.setattr(cpu, "STRIP_PIXELS", 1)
    monkeypatch.setattr(cpu, "FEWEST_ROWS", 2)
    finest, *coarser = (torch.randn(2, 3, *sides) for sides in [(61, 37), (31, 19), (16, 10), (8, 5), (4, 3)])
    arguments = finest, coarser[: levels - 1], [torch.randn(3 * levels + 1, 8), torch.randn(9, 3)]
    torch.testing.assert_close(perceptron(*arguments), reference(*arguments), atol=1e-4, rtol=1e-4)
