import pytest
import torch

import torchtex
from tests.scenes import disc
from torchtex.labelling import relaxation


def noisy_costs(truth, classes, noise):
    wrong = (truth != torch.arange(classes)[:, None, None]).float()
    return (wrong + noise * torch.randn_like(wrong))[None]


@pytest.mark.parametrize(("connectivity", "weight"), [(8, 0.6), (4, 1.4)])
def test_energy_is_near_that_of_expansion(device, connectivity, weight):
    truth = torchtex.datasets.make_layout("irregular", 5, 150)
    costs = noisy_costs(truth, 5, 0.8).add(3).to(device)
    relaxed, cut = (
        f(costs, weight, connectivity=connectivity) for f in (torchtex.relax, torchtex.alpha_expansion)
    )
    energies = [
        torchtex.potts_energy(costs, labels, weight, connectivity=connectivity) for labels in (relaxed, cut)
    ]
    assert energies[0] < 1.01 * energies[1]
    assert (
        (relaxed[0].cpu() == truth).float().mean() > 0.98 > (costs[0].cpu().argmin(0) == truth).float().mean()
    )


@pytest.mark.parametrize("width", [1, 2])
def test_thin_lines_that_the_costs_show_survive(device, width):
    y, x = torch.meshgrid(torch.arange(61), torch.arange(77), indexing="ij")
    truth = ((y % 19 < width) | ((x + y) % 29 < width)).long()
    labels = torchtex.relax(4 * noisy_costs(truth, 2, 0.05).to(device), 0.5)
    assert torch.equal(labels[0].cpu(), truth)


def test_infinite_costs_forbid_and_no_weight_is_no_smoothing():
    costs = noisy_costs(disc(), 2, 1)
    assert torch.equal(torchtex.relax(costs, 0), costs.argmin(1))
    costs[0, 1, 48, 48] = torch.inf
    costs[0, 0, 40, 40] = torch.nan
    labels = torchtex.relax(costs, 0.5)
    assert labels[0, 36:44, 36:44].all()
    assert (labels[0, 48, 48], labels[0, 48, 49]) == (0, 1)


def test_tiles_give_the_labels_of_the_whole(monkeypatch):
    costs = noisy_costs(torchtex.datasets.make_layout("irregular", 5, 500), 5, 1.5)
    whole = torchtex.relax(costs, 1)
    monkeypatch.setattr(relaxation, "CACHED_COSTS", 0)
    monkeypatch.setattr(relaxation, "FEWEST_PIXELS", 250**2)
    assert (torchtex.relax(costs, 1) == whole).float().mean() > 0.9995


@pytest.mark.parametrize("shape", [(0, 2, 5, 5), (1, 1, 1, 1), (2, 3, 1, 9)])
def test_small_shapes(shape):
    assert torchtex.relax(torch.rand(shape), 1).shape == (shape[0], *shape[2:])


@pytest.mark.parametrize("weight", [-1, float("nan"), "1"])
def test_refuses_a_bad_weight(weight):
    with pytest.raises(ValueError, match="weight must be a number of at least 0"):
        torchtex.relax(torch.rand(1, 2, 4, 4), weight)
