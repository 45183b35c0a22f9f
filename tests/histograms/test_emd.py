import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torch.testing import assert_close

from torchtex import earth_movers_distance, local_histogram
from torchtex.histograms.emd import window_emd


def exact(source, target, ground):
    bins = len(source)
    sums = np.vstack([np.kron(np.eye(bins), np.ones(bins)), np.kron(np.ones(bins), np.eye(bins))])
    return linprog(ground.ravel(), A_eq=sums[:-1], b_eq=np.append(source, target)[:-1]).fun


def problem(bins=12):
    centres, shares = torch.randn(bins, 8).double(), (torch.rand(9, bins).double() - 0.3).relu()
    shares /= shares.sum(1, keepdim=True)
    return shares[:6], shares[6:], torch.cdist(centres, centres)


@pytest.mark.parametrize(("options", "tolerance"), [({}, 0.07), ({"blur": 0.004, "iterations": 3000}, 0.005)])
def test_agrees_with_linear_programming(device, options, tolerance):
    histograms, models, ground = problem()
    wanted = torch.tensor([[exact(h.numpy(), m.numpy(), ground.numpy()) for m in models] for h in histograms])
    found = earth_movers_distance(
        *(part.float().to(device) for part in (histograms, models, ground)), **options
    )
    assert_close(found.cpu(), wanted.float(), rtol=tolerance, atol=0)


def test_one_pile_costs_the_distance_that_it_moves():
    places = torch.arange(5.0)
    found = earth_movers_distance(7 * torch.eye(5)[:1], torch.eye(5), (places[:, None] - places).abs())
    assert_close(found[0], places)


def test_gradients():
    histograms, models, ground = problem(6)
    inputs = (histograms[:2] + 0.1).requires_grad_(), (models + 0.1).requires_grad_()
    assert torch.autograd.gradcheck(lambda h, m: earth_movers_distance(h, m, ground, iterations=5), inputs)


def test_windows_are_exact_on_the_grid_and_close_between(device):
    _, models, ground = (part.float().to(device) for part in problem())
    codes = torch.randint(12, (2, 30, 41)).to(device)
    dense = earth_movers_distance(local_histogram(codes, 12, 17), models, ground)
    found = window_emd(codes, models[:, None], 17, ground)
    assert_close(found[..., ::4, ::4], dense[..., ::4, ::4], rtol=1e-4, atol=1e-4)
    assert (found - dense).abs().mean() < 0.05 * dense.mean()


def test_bad_arguments():
    histograms, models, ground = problem()
    with pytest.raises(ValueError, match="same number of bins"):
        earth_movers_distance(histograms, models, ground[:3, :3])
    with pytest.raises(ValueError, match="histograms must not be negative"):
        earth_movers_distance(-histograms, models, ground)
    with pytest.raises(ValueError, match="models must not hold an empty histogram"):
        earth_movers_distance(histograms, 0 * models, ground)
    with pytest.raises(ValueError, match="blur must be at least"):
        earth_movers_distance(histograms, models, ground, blur=1e-5)
