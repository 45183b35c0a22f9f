import numpy as np
import pytest
import skimage.data
import skimage.feature
import torch

from torchtex import LBP, local_binary_pattern

METHODS = ["default", "ror", "uniform", "nri_uniform"]


def every_pattern():
    """256 images of 3 x 3, whose centres have each pattern of 8 points."""
    batch = torch.full((256, 1, 3, 3), 0.0)
    places = [(1, 2), (0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2)]
    for point, (y, x) in enumerate(places):
        batch[:, 0, y, x] = ((torch.arange(256) >> point & 1) * 2 - 1) * (10 if point % 2 else 1)
    return batch


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("points", "radius"), [(4, 1), (8, 1), (7, 1.5), (16, 2), (24, 3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matches_scikit_image_inside_the_border(device, method, points, radius, dtype):
    image = torch.rand(40, 45, dtype=dtype) + torch.arange(45) / 4  # the slope makes uniform patterns common
    expected = skimage.feature.local_binary_pattern(image.double().numpy(), points, radius, method)
    codes = local_binary_pattern(image[None, None].to(device), points, radius, method)
    assert codes.dtype == torch.int64
    np.testing.assert_array_equal(codes[0, 3:-3, 3:-3].cpu(), expected[3:-3, 3:-3])


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating")
@pytest.mark.parametrize("points", [40, 62, 100])
def test_uniform_codes_of_many_points(device, points):
    image = torch.rand(30, 30) + torch.arange(30)
    for method in "uniform", "nri_uniform":
        expected = skimage.feature.local_binary_pattern(image.double().numpy(), points, 5, method)
        codes = local_binary_pattern(image[None, None].to(device), points, 5, method)
        np.testing.assert_array_equal(codes[0, 5:-5, 5:-5].cpu(), expected[5:-5, 5:-5])


@pytest.mark.parametrize(("method", "bins"), list(zip(METHODS, [256, 36, 10, 59], strict=True)))
def test_module_uses_every_bin(method, bins):
    module = LBP(method=method)
    assert module.bins == bins
    assert module(every_pattern())[:, 1, 1].unique().tolist() == list(range(bins))


@pytest.mark.parametrize("points", [1, 6, 12, 16])
def test_bins_are_the_rotation_classes(points):
    texts = (f"{pattern:0{points}b}" for pattern in range(2**points))
    assert LBP(points).bins == len({min(text[i:] + text[:i] for i in range(points)) for text in texts})


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (11, 2.7)])
@pytest.mark.parametrize("value", [0.0, 0.3, -0.7, 1e-20, 60001.3])
def test_constant_image_has_one_code(device, points, radius, value):
    codes = local_binary_pattern(torch.full((1, 1, 9, 9), value, device=device), points, radius)
    assert codes.unique().tolist() == [2**points - 1]


def test_scaling_bytes_to_floats_breaks_no_tie(device):
    pixels = torch.from_numpy(skimage.data.camera())[None, None]
    exact = local_binary_pattern(pixels.double(), 8, 1)
    assert torch.equal(local_binary_pattern(pixels.to(device) / 255, 8, 1).cpu(), exact)


@pytest.mark.parametrize("method", ["ror", "uniform"])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3)])
def test_invariant_codes_turn_with_the_image(device, method, points, radius):
    batch = torch.from_numpy(skimage.data.brick()[:90, :70])[None, None].to(device) / 255
    module = LBP(points, radius, method)
    assert torch.equal(module(batch.rot90(1, (2, 3))), module(batch).rot90(1, (1, 2)))


def test_grey_saved_as_rgb_has_the_same_codes():
    batch = torch.randint(256, (1, 1, 20, 20)) / 255
    assert torch.equal(LBP()(batch.expand(-1, 3, -1, -1)), LBP()(batch))


def test_function_takes_one_channel():
    with pytest.raises(ValueError, match="must have 1 channel, got 3"):
        local_binary_pattern(torch.rand(1, 3, 8, 8))
