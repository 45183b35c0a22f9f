import math

import numpy as np
import pytest
import skimage.filters
import torch
from scipy import ndimage, signal
from torch.testing import assert_close

import torchtex
from tests.features.patterns import centre, grating

BANKS = ["ring-wedge", "sorted-ring-wedge", "gabor", "even-gabor", "mr8", "berkeley", "laws"]


@pytest.mark.parametrize("name", BANKS)
def test_kernels_have_zero_mean(name):
    kernels = torchtex.make_descriptor(name).kernels
    means = kernels.sum((1, 2)) / kernels.abs().sum((1, 2))
    if name == "mr8":
        means[36] -= 1  # the Gaussian
    assert means.abs().max() < 1e-6


@pytest.mark.parametrize("name", BANKS)
def test_learnable_bank_starts_as_the_fixed_one_and_trains(name):
    fixed, bank = (torchtex.make_descriptor({"name": name, "learnable": flag}) for flag in (False, True))
    assert not list(fixed.parameters())
    bank.load_state_dict(fixed.state_dict())
    batch = torch.rand(1, 1, 24, 24)
    before = bank(batch)
    assert_close(before, fixed(batch), rtol=1e-4, atol=1e-4)
    before.square().mean().backward()
    slope = torch.cat([weights.grad.flatten() for weights in bank.parameters()]).norm().item()
    torch.optim.SGD(bank.parameters(), 1e-4 * before.square().mean().item() / slope**2).step()
    assert bank(batch).square().mean() < before.square().mean()


@pytest.mark.parametrize("name", ["sorted-ring-wedge", "mr8"])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_invariant_banks_turn_with_the_image(name, turns):
    bank, batch = torchtex.make_descriptor(name), torch.rand(1, 2, 40, 51)
    assert_close(bank(batch.rot90(turns, (2, 3))), bank(batch).rot90(turns, (2, 3)))


@pytest.mark.parametrize("index", range(5))
def test_each_ring_and_wedge_prefers_its_own_wave(index):
    frequency = 0.35 * (0.06 / 0.35) ** (index / 4)
    rings = centre(torchtex.RingWedge()(grating(frequency, 20)))[:5]
    wedges = centre(torchtex.RingWedge()(grating(0.2, 36 * index)))[5:]
    assert rings.argmax() == wedges.argmax() == index
    assert 0.3 < rings[index] <= 0.4001
    assert wedges.abs().sort().values[-2] < 0.3 * wedges[index]


def test_sorted_wedges_are_the_plain_ones_in_order():
    batch = torch.rand(1, 1, 20, 20)
    plain, ordered = torchtex.RingWedge(wedges=6)(batch), torchtex.SortedRingWedge()(batch)
    assert_close(ordered, torch.cat([plain[:, :5], plain[:, 5:].abs().sort(1, descending=True).values], 1))


@pytest.mark.parametrize("orientation", range(6))
def test_gabor_matches_scikit_image(orientation):
    image = torch.rand(50, 50) - 0.5  # without the mean that scikit-image's kernels let through
    even, odd = skimage.filters.gabor(image.numpy(), 0.2, orientation * math.pi / 6, mode="mirror", n_stds=4)
    # scikit-image convolves, which turns the sine over.
    for part, expected in ("even", even), ("odd", -odd), ("magnitude", np.hypot(even, odd)):
        result = torchtex.Gabor([0.2], part=part)(image[None])[orientation]
        np.testing.assert_allclose(result, expected, atol=5e-4)
        assert np.abs(expected).max() > 0.04


@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize(("scale", "orientation"), [(0, 0), (1, 1), (2, 4)])
def test_gabor_magnitude_is_half_the_amplitude_of_its_wave(scale, orientation, phase):
    magnitudes = centre(torchtex.Gabor()(grating(0.25 / 2**scale, 30 * orientation, phase=phase)))
    assert magnitudes.argmax() == 6 * scale + orientation
    assert magnitudes.max().item() == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize(("octave", "orientation"), [(1, 0), (2, 1), (4, 3)])
def test_even_gabor_energy_of_its_wave(octave, orientation):
    batch = grating(math.sqrt(2) / 2 ** (octave + 2), 45 * orientation, size=301)
    energies = centre(torchtex.EvenGabor(gain=0.1)(batch))
    assert energies.argmax() == 4 * octave + orientation
    assert energies.max().item() == pytest.approx(0.1 * 0.4 * 2 / math.pi, rel=0.03)  # the mean of |cos|
    assert 0.8 < centre(torchtex.EvenGabor()(batch)).max() <= 1


def test_even_gabor_neighbours_meet_at_half_gain():
    bank = torchtex.FilterBank(torchtex.even_gabor_kernels([0.1, 0.05]))
    assert_close(centre(bank(grating(0.2 / 3, 0, 201)))[[0, 4]], torch.full((2,), 0.2), rtol=0.02, atol=0)
    sideways = grating(0.1 / math.cos(math.pi / 8), 22.5, 201)
    assert_close(centre(bank(sideways))[:2], torch.full((2,), 0.2), rtol=0.02, atol=0)


def test_mr8_edges_are_odd_and_bars_even():
    kernels = torchtex.mr8_kernels()
    assert kernels.shape == (38, 49, 49)
    assert_close(kernels[:18].flip(1, 2), -kernels[:18])
    assert_close(kernels[18:].flip(1, 2), kernels[18:])
    step = (torch.arange(99) - 49).sign().float().expand(1, 1, 99, 99)
    assert_close(centre(torchtex.MR8()(step)), torch.tensor([1.0, 1, 1, 0, 0, 0, 0, 0]))


def test_mr8_edge_is_a_gaussian_derivative():
    image = torch.rand(60, 60)
    expected = ndimage.gaussian_filter(image.numpy(), (6, 2), (0, 1), mode="mirror")
    result = torchtex.FilterBank(torchtex.mr8_kernels())(image[None])[6].numpy()
    np.testing.assert_allclose(result / result.std(), expected / expected.std(), atol=0.01)


def test_berkeley_odd_kernel_is_the_hilbert_transform_of_the_even():
    even, odd = (kernel[len(kernel) // 2].numpy() for kernel in torchtex.berkeley_kernels([3], 1))
    expected = signal.hilbert(np.pad(even, 500)).imag[500:-500]
    np.testing.assert_allclose(odd / odd.max(), expected / expected.max(), atol=1e-3)


@pytest.mark.parametrize("orientation", range(6))
def test_berkeley_energy_picks_the_orientation_whatever_the_phase(orientation):
    waves = [grating(0.2, 30 * orientation, phase=phase) for phase in (0, 0.7, math.pi / 2)]
    energies = torch.stack([centre(torchtex.Berkeley()(wave))[:12].view(6, 2).norm(dim=1) for wave in waves])
    assert (energies.argmax(1) == orientation).all()
    assert energies[:, orientation].min() > 0.85 * energies.max()


@pytest.mark.parametrize(("size", "count"), [(3, 8), (5, 24), (7, 35)])
def test_laws_energy_matches_scipy(size, count):
    bank, image = torchtex.Laws(size, window=6), torch.rand(30, 34)
    result = bank(image[None])
    assert len(result) == count
    for energy, kernel in zip(result, bank.kernels.numpy(), strict=True):
        magnitude = np.abs(ndimage.correlate(image.double().numpy(), kernel, mode="mirror"))
        sums, inside = (ndimage.uniform_filter(v, 6, mode="constant") for v in (magnitude, 0 * magnitude + 1))
        np.testing.assert_allclose(energy, sums / inside, rtol=1e-4)


def test_laws_names_read_down_then_across():
    assert torchtex.Laws(3, masks=["EL"]).kernels.tolist() == [[[-1, -2, -1], [0, 0, 0], [1, 2, 1]]]
