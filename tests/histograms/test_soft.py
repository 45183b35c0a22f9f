import pytest
import skimage.data
import torch
from torch.nn.functional import avg_pool2d, cross_entropy
from torch.testing import assert_close

import torchtex


@pytest.mark.parametrize("shape", [(1, 3, 150, 300), (40, 3, 20, 30)], ids=["strips", "images"])
def test_values_and_gradients_match_plain_pytorch(device, shape):
    features = torch.randn(shape, device=device, requires_grad=True)
    centres = torch.randn(32, 3, device=device, requires_grad=True)
    shares = (-(features[:, None] - centres[:, :, None, None]).square().sum(2) / 2).softmax(1)
    plain = avg_pool2d(shares, 7, 1, 3, count_include_pad=False)
    ours, slope = torchtex.soft_local_histogram(features, centres, 7, 2.0), torch.randn_like(plain)
    assert_close(ours, plain)
    ours, plain = (torch.autograd.grad(result, (features, centres), slope) for result in (ours, plain))
    assert_close(ours, plain, rtol=1e-4, atol=1e-4)


def test_first_and_second_derivatives_of_an_even_window():
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(1, 2, 5, 4), (3, 2)]]
    assert torch.autograd.gradcheck(lambda *pair: torchtex.soft_local_histogram(*pair, 4), inputs)
    assert torch.autograd.gradgradcheck(lambda *pair: torchtex.soft_local_histogram(*pair, 4), inputs)


def test_cold_histograms_are_the_hard_ones(device):
    features, centres = torch.randn(2, 3, 20, 21, device=device), torch.randn(6, 3, device=device)
    codes = torchtex.assign_textons(features, centres)
    assert_close(
        torchtex.soft_local_histogram(features, centres, 6, 1e-6), torchtex.local_histogram(codes, 6, 6)
    )
    assert_close(torchtex.soft_global_histogram(features, centres, 1e-6), torchtex.global_histogram(codes, 6))


@pytest.mark.parametrize("rate", [0.003, 0.03])
def test_layer_trains_from_its_default_start(device, rate):
    photographs = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel")]
    tiles = (torch.stack(list(map(torch.from_numpy, photographs))) / 255).unfold(1, 32, 64).unfold(2, 32, 64)
    train, test = (part.reshape(-1, 1, 32, 32).to(device) for part in (tiles[:, ::4], tiles[:, 2::4]))
    labels = torch.arange(3, device=device).repeat_interleave(16)
    layer = torchtex.TextonHistogram()
    model = torch.nn.Sequential(layer, torch.nn.BatchNorm2d(32, momentum=0.5), torch.nn.Conv2d(32, 3, 1)).to(
        device
    )
    before = [parameter.clone() for parameter in layer.parameters()]
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(40):
        optimiser.zero_grad()
        cross_entropy(model(train).mean((2, 3)), labels).backward()
        optimiser.step()
    assert (model.eval()(test).mean((2, 3)).argmax(1) == labels).float().mean() > 0.85
    assert not any(map(torch.equal, before, layer.parameters()))


def test_layer_gives_histograms():
    batch = torch.rand(2, 3, 20, 30)
    assert_close(torchtex.TextonHistogram(8, 5, channels=3)(batch).sum(1), torch.ones(2, 20, 30))
    assert_close(torchtex.TextonHistogram(8, None, channels=3)(batch).sum(1), torch.ones(2))
    with pytest.raises(ValueError, match="batch must have 1 channel, got 3"):
        torchtex.TextonHistogram()(batch)


def test_layer_has_the_same_gradients_under_the_real_compiler(device):
    torch.compiler.reset()
    layer, batch = torchtex.TextonHistogram(8, 5).to(device), torch.rand(2, 1, 40, 70, device=device)
    slopes = [
        torch.autograd.grad(run(batch).square().sum(), list(layer.parameters()))
        for run in (torch.compile(layer, fullgraph=True), layer)
    ]
    assert_close(*slopes, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("unit", [1, 255])
def test_the_default_temperature_makes_a_loss_in_any_units(unit):
    brick, bank = (
        torch.from_numpy(skimage.data.brick()[None, None, :96, :96]) / 255 * unit,
        torchtex.RingWedge(),
    )
    dictionary = torchtex.TextonDictionary(16, 10).fit(bank(brick))
    target = torchtex.global_histogram(dictionary(bank(brick)), 16)
    image = torch.rand(1, 1, 48, 48, requires_grad=True)
    optimiser = torch.optim.Adam([image], 0.03)

    def hard_distance():
        return torchtex.histogram_distance(
            torchtex.global_histogram(dictionary(bank(unit * image)), 16), target
        )

    assert hard_distance() > 0.2
    for _ in range(60):
        optimiser.zero_grad()
        histogram = torchtex.soft_global_histogram(bank(unit * image), dictionary.centres)
        torchtex.histogram_distance(histogram, target).sum().backward()
        optimiser.step()
    assert hard_distance() < 0.05


def test_the_default_temperature_has_true_gradients_and_takes_equal_centres():
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(1, 2, 3, 4), (5, 2)]]
    assert torch.autograd.gradcheck(torchtex.soft_global_histogram, leaves)
    assert_close(
        torchtex.soft_global_histogram(torch.rand(1, 2, 3, 3), torch.ones(4, 2)), torch.full((1, 4), 0.25)
    )
