import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from torchtex import HalfDiscGradient, half_disc_gradient


def by_definition(codes, bins, radius, angle, y, x):
    halves = torch.zeros(2, bins, dtype=torch.float64)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            if dx**2 + dy**2 <= radius**2:
                ahead = round(dx * math.cos(angle) + dy * math.sin(angle), 9)
                share = 0.5 if ahead == 0 else float(ahead > 0)
                halves[:, codes[y + dy, x + dx]] += torch.tensor([share, 1 - share])
    g, h = halves / halves.sum(1, keepdim=True)
    return ((g - h) ** 2 / (g + h)).nansum().item() / 2


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 12))
def test_is_chi_squared_between_the_halves(bins, radius, orientations):
    codes = torch.randint(bins, (1, 14, 21))
    expected = [
        by_definition(codes[0], bins, radius, k * math.pi / orientations, 8, 9) for k in range(orientations)
    ]
    assert_close(half_disc_gradient(codes, bins, radius, orientations)[0, :, 8, 9], torch.tensor(expected))


def test_orientations_turn_from_x_towards_y(device):
    y, x = torch.meshgrid(*[torch.arange(21, device=device)] * 2, indexing="ij")
    steps = torch.stack([x > 10, x + y > 20, y > 10, y > x]).long()
    assert half_disc_gradient(steps, 2, 6, 4)[:, :, 10, 10].argmax(1).tolist() == [0, 1, 2, 3]


def test_device_agrees_with_the_cpu_at_full_size(device):
    codes = torch.randint(64, (2, 75, 131))
    together = half_disc_gradient(codes.to(device), 64, [3, 10])
    assert_close(together.cpu(), torch.cat([half_disc_gradient(codes, 64, r) for r in (3, 10)], 1))


@pytest.mark.parametrize("size", [(1, 1), (2, 30), (40, 40)])
def test_one_code_gives_zeros(device, size):
    assert not half_disc_gradient(torch.full((1, *size), 3, device=device), 5).any()


def test_unused_bins_change_nothing():
    codes = torch.randint(9, (1, 20, 20))
    assert_close(half_disc_gradient(codes * 7000, 65_536), half_disc_gradient(codes.byte(), 9))


def test_module_bins_each_channel():
    batch = torch.rand(2, 3, 9, 11)
    expected = half_disc_gradient((batch[:, 1] * 8).long(), 8, 3, 4)
    assert_close(HalfDiscGradient(8, 3, 4)(batch)[:, 4:8], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.rand(1, 4, 4), 4), "codes must hold integers"),
        ((torch.full((1, 4, 4), 4), 4), "from 0 to 3 for 4 bins, got 4"),
        ((torch.full((1, 4, 4), -1), 4), "got -1"),
        ((torch.zeros(1, 0, 4).long(), 4), "at least one pixel"),
        ((torch.zeros(1, 4, 4).long(), 4, 0), "radius must be from 1"),
        ((torch.zeros(1, 4, 4).long(), 4, []), "radius must be"),
        ((torch.zeros(1, 4, 4).long(), 4, 2, 99), "orientations must be from 1"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        half_disc_gradient(*arguments)
