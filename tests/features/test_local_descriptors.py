import math

import numpy as np
import pytest
import skimage.color
import skimage.data
import skimage.feature
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torchtex
from tests.features.patterns import blob, centre, coordinates, grating
from torchtex.features.blobworld import _Polarity
from torchtex.features.filtering import gaussian_blur, gaussian_taps, reflect_pad
from torchtex.features.second_moment import central_gradient, second_moments


def photograph():
    return torch.from_numpy(skimage.data.astronaut()[::4, ::4]).permute(2, 0, 1)[None] / 255


def test_patches_match_unfold():
    batch = torch.rand(2, 3, 9, 11)
    expected = F.unfold(F.pad(batch, (2, 1, 2, 1), mode="reflect"), 4).view(2, 48, 9, 11)
    assert torch.equal(torchtex.image_patches(batch, 4), expected)


def test_a_patch_of_one_is_a_copy():
    batch = torch.zeros(1, 1, 3, 3)
    torchtex.image_patches(batch, 1).add_(1)
    assert not batch.any()


def test_cielab_matches_scikit_image(device):
    batch = photograph()
    expected = torch.from_numpy(skimage.color.rgb2lab(batch.numpy(), channel_axis=1))
    for sigma in 0, 2:
        result = torchtex.smoothed_cielab(batch.to(device), sigma).cpu()
        assert_close(result, gaussian_blur(expected, sigma), rtol=0, atol=1e-3)


def test_grey_has_no_hue():
    lab = torchtex.CIELAB(0)(torch.tensor([[[0, 0.5, 1]]]))
    assert_close(lab[:, 0], torch.tensor([[0, 53.39, 100], [0, 0, 0], [0, 0, 0]]), rtol=0, atol=0.01)


@pytest.mark.parametrize(
    ("batch", "message"),
    [(photograph() * 255, "got values from 0 to 255"), (torch.rand(1, 4, 5, 5), "1 or 3 channels, got 4")],
)
def test_cielab_refuses_what_is_not_srgb(batch, message):
    with pytest.raises(ValueError, match=message):
        torchtex.CIELAB()(batch)


def variances(joined, batch):
    described = joined(batch)[0].flatten(1).var(1, correction=0)
    return torch.stack([described[:3].sum(), described[3:].sum()])


@pytest.mark.parametrize("texture", ["ring-wedge", "laws", "lbp", "glcm"])
def test_joined_parts_have_an_equal_say(texture):
    joined, batch = torchtex.make_descriptor(f"cielab+{texture}"), photograph()
    colour, other = variances(joined, batch)
    assert 0.1 < colour / other < 10  # before any fitting
    assert_close(variances(joined.fit([batch]), batch), torch.ones(2), rtol=1e-3, atol=0)


def test_joined_fits_a_stream_with_weights_and_missing_pixels():
    joined, batch = (
        torchtex.Joined([torchtex.CIELAB(0), {"name": "patches", "size": 1}], [1, 3]),
        photograph(),
    )
    joined.fit(iter([batch[0, :, :50], batch[:, :, 50:], torch.full((3, 4, 4), torch.nan)]))
    assert_close(variances(joined, batch), torch.tensor([1.0, 3]), rtol=1e-3, atol=0)
    assert joined(batch).shape[1] == 4  # the patch is of the luma


def test_joined_keeps_its_scales_on_a_flat_image():
    joined = torchtex.Joined()
    before = joined.scales.clone()
    assert torch.equal(joined.fit([torch.full((1, 3, 30, 30), 0.3)]).scales, before)


@pytest.mark.parametrize("measure", ["determinant", "trace"])
@pytest.mark.parametrize("sigma", [2, 4, 8])
@pytest.mark.parametrize("sign", [1, -1])
def test_lindeberg_selects_the_scale_of_a_blob(measure, sigma, sign):
    selected = centre(torchtex.lindeberg_scale(0.5 + sign * 0.4 * blob(sigma), measure=measure))
    assert selected.item() == pytest.approx(sigma)


def test_flat_image_has_the_finest_scale():
    flat = torch.full((1, 1, 20, 20), 0.3)
    assert torchtex.lindeberg_scale(flat).unique().tolist() == [1]
    assert torchtex.polarity_scale(flat).unique().tolist() == [0.5]


def test_second_moments_match_scikit_image():
    batch = gaussian_blur(torch.rand(1, 1, 50, 50), 1)
    across, down = central_gradient(batch)
    np.testing.assert_allclose(down[0, 0, 1:-1], np.gradient(batch[0, 0], axis=0)[1:-1], atol=1e-7)
    moments = [gaussian_blur(m, 2)[0, 0].numpy() for m in (down * down, down * across, across * across)]
    larger, smaller = skimage.feature.structure_tensor_eigenvalues(moments)
    trace, gap, _ = second_moments(across, down, 2)
    np.testing.assert_allclose([trace[0, 0], gap[0, 0]], [larger + smaller, larger - smaller], atol=1e-8)


def test_polarity_follows_its_definition():
    across, down = central_gradient(photograph()[:, 1:2])
    direction = second_moments(across, down, 2)[2]
    windows = [F.unfold(reflect_pad(slope, 6), 13).view(169, 128, 128) for slope in (across, down)]
    along = windows[0] * direction[0].cos() + windows[1] * direction[0].sin()
    weights = (gaussian_taps(2, across).T * gaussian_taps(2, across)).view(169, 1, 1)
    positive, negative = (weights * along.relu()).sum(0), (weights * (-along).relu()).sum(0)
    expected = (positive - negative).abs() / (positive + negative + 1e-6)
    assert_close(_Polarity(across, down).along(direction, 2)[0, 0], expected, rtol=0.03, atol=1e-4)


def test_polarity_scale_grows_with_the_period():
    sigmas = [0.5 * step for step in range(1, 16)]
    scales = [torchtex.polarity_scale(grating(1 / period, 30), sigmas).median() for period in (5, 8, 12)]
    assert scales[0] < scales[1] < scales[2]


def test_blobworld_tells_ramps_stripes_and_noise_apart():
    x, y = coordinates(97)
    ramp = centre(torchtex.blobworld_features(0.003 * x + 0.004 * y))
    assert_close(ramp, torch.full((3,), 0.01), rtol=1e-3, atol=0)  # contrast is twice the slope
    anisotropy, agreement, contrast = centre(torchtex.blobworld_features(grating(0.2, 30, phase=1)))
    assert anisotropy > 0.99 * contrast > 0.3
    assert agreement < 0.05 * contrast
    anisotropy, _, contrast = torchtex.blobworld_features(torch.rand(1, 1, 64, 64))[0].mean((1, 2))
    assert anisotropy < 0.5 * contrast


def test_blobworld_turns_with_the_image():
    batch = torch.rand(1, 1, 40, 51, dtype=torch.float64)
    assert_close(torchtex.Blobworld()(batch.rot90(1, (2, 3))), torchtex.Blobworld()(batch).rot90(1, (2, 3)))


@pytest.mark.parametrize(("degrees", "shares"), [(0, {0: 1}), (45, {2: 1}), (168.75, {7: 0.5, 0: 0.5})])
def test_gradient_histograms_of_a_ramp(degrees, shares):
    x, y = coordinates(97)
    ramp = 0.01 * (x * math.cos(math.radians(degrees)) + y * math.sin(math.radians(degrees)))
    expected = torch.tensor([0.01 * sigma * shares.get(i, 0) for sigma in (1, 2, 4) for i in range(8)])
    assert_close(centre(torchtex.gradient_histograms(ramp)), expected)
