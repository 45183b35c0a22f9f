import math

import pytest
import torch
from torch.testing import assert_close

from torchtex import fit_parabolas, suppress_non_maxima

Y, X = torch.meshgrid(*[torch.arange(41.0) - 20] * 2, indexing="ij")


@pytest.mark.parametrize("degrees", [0, 20, 45, 70, 90, 115, 135, 160])
def test_a_ridge_thins_to_its_crest(device, degrees):
    across = X * math.cos(math.radians(degrees)) + Y * math.sin(math.radians(degrees))
    ridge = torch.exp(-((across / 3) ** 2))[None]
    thin = suppress_non_maxima(ridge.to(device)).cpu()[0, 8:-8, 8:-8]
    across = across[8:-8, 8:-8].abs()
    assert (thin[across < 0.35] > 0.98).all()
    assert (thin[across > 0.8] < 0.01).all()


def test_a_tie_goes_up_and_left():
    ridge = torch.tensor([0, 0.2, 1, 1, 0.2, 0]).expand(1, 6, 6)
    assert suppress_non_maxima(ridge)[0, 3].tolist() == [0, 0, 1, 0, 0, 0]
    assert suppress_non_maxima(ridge.mT)[0, :, 3].tolist() == [0, 0, 1, 0, 0, 0]


def test_a_parabola_fits_itself(device):
    parabolas = torch.stack([1 - (X / 20) ** 2, 1 - (Y / 20) ** 2 + Y / 30])[None].to(device)
    assert_close(fit_parabolas(parabolas, 6)[..., 6:-6, 6:-6], parabolas[..., 6:-6, 6:-6])


def test_parabolas_join_a_double_peak():
    double = (torch.exp(-(((X - 2) / 1.5) ** 2)) + torch.exp(-(((X + 2) / 1.5) ** 2)))[None]

    def peaks(strength):
        return (
            (suppress_non_maxima(strength, torch.zeros_like(strength))[0, 20] > 0.1).nonzero()[:, 0].tolist()
        )

    assert peaks(double) == [18, 22]
    assert peaks(fit_parabolas(double[None], 10)[0]) == [20]
