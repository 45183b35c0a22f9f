import numpy as np
import pytest
import skimage.data
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import torchtex
from tests.networks import BANKS
from torchtex import texture_table
from torchtex._kernels import region_pairs
from torchtex.tables import autocorrelation, cooccurrence, maps, stacker

GRAVEL, BRICK = skimage.data.gravel()[:40, :50], skimage.data.brick()[:40, :50]
BATCH = torch.from_numpy(GRAVEL / np.float32(255))[None, None]
HALVES = np.repeat([[2, 5]], 25, 1).repeat(40, 0)
CONFINED = (
    "glcm",
    "lbp",
    "coarse_lbp",
    "oriented_lbp",
    "autocorrelation",
    "intensity",
    ("wide", torchtex.LBP(16, 4.5, "uniform")),
)


def values(columns, prefix=""):
    return np.array(
        [v for name, v in columns.items() if name.startswith(prefix) and name not in ("image", "label")]
    )


def test_default_columns():
    columns = texture_table(GRAVEL)
    assert list(columns)[:2] == ["label", "glcm_asm"]
    assert len(columns) == 1 + 14 + (10 + 18 + 26) + 2 * 10 + 59 + 20
    assert columns["label"].tolist() == [1]


@pytest.mark.parametrize(
    ("prefix", "points", "radius", "method"),
    [("lbp_r1_", 8, 1, "uniform"), ("lbp_r3_", 24, 3, "uniform"), ("oriented_lbp_", 8, 1, "nri_uniform")],
)
def test_pattern_histograms(device, prefix, points, radius, method):
    lbp = torchtex.LBP(points, radius, method)
    expected = torchtex.global_histogram(lbp(BATCH)[:, radius:-radius, radius:-radius], lbp.bins)
    assert_allclose(values(texture_table(BATCH[0].to(device)), prefix), expected.T, atol=1e-7)


def test_coarse_patterns_are_those_of_the_smoothed_image():
    image = torch.rand(1, 1, 40, 50)
    codes = torchtex.LBP(8, 4, "uniform")(nn.functional.avg_pool2d(image, 3, 1))[:, 4:-4, 4:-4]
    assert_allclose(
        values(texture_table(image[0]), "coarse_lbp_r4"), torchtex.global_histogram(codes, 10).T, atol=1e-7
    )


def test_autocorrelation(device):
    def correlation(first, second):
        return np.corrcoef(np.append(first, second), np.append(second, first))[0, 1]

    volume = np.stack([GRAVEL, BRICK, GRAVEL[::-1]]) + 10_000.0  # on any scale
    flat = texture_table(volume[0], features="autocorrelation", device=device)
    assert_allclose(flat["autocorrelation_0_d6"], correlation(GRAVEL[:, 6:], GRAVEL[:, :-6]))
    assert_allclose(flat["autocorrelation_45_d2"], correlation(GRAVEL[2:, 2:], GRAVEL[:-2, :-2]))
    assert_allclose(flat["autocorrelation_135_d1"], correlation(GRAVEL[1:, :-1], GRAVEL[:-1, 1:]))
    deep = texture_table(volume[None], features="autocorrelation", device=device)
    assert_allclose(deep["autocorrelation_z_d2"], correlation(volume[0], volume[2]))
    assert np.isnan(deep["autocorrelation_z_d3"])
    assert (values(texture_table(np.full((9, 9), 0.3), features="autocorrelation")) == 1).all()


def test_a_region_is_measured_as_its_crop(device):
    image = torch.from_numpy(np.stack([GRAVEL, BRICK])).to(device)
    together = values(texture_table(image, HALVES, features=CONFINED))
    apart = [values(texture_table(half, features=CONFINED)) for half in image.split(25, 2)]
    assert_allclose(together, np.concatenate(apart, 1), rtol=1e-9)


def test_pixels_outside_and_missing_take_no_part(device):
    y, x = np.mgrid[:40, :50]
    inside = ((y - 20) ** 2 + (x - 20) ** 2 < 19**2) & ((y != 12) | (x != 20))
    expected = values(texture_table(GRAVEL, inside, features=CONFINED))
    assert np.isfinite(expected).all()
    holes = [torch.from_numpy(np.where(inside, GRAVEL / 255, bad)).to(device) for bad in (np.nan, np.inf)]
    for arguments in (
        (np.where(inside, GRAVEL, BRICK), inside),
        (np.ma.array(GRAVEL, mask=~inside),),
        *zip(holes),
    ):
        assert_allclose(values(texture_table(*arguments, features=CONFINED)), expected, atol=1e-6)


def test_a_hole_in_one_band_leaves_the_others_alone():
    image = np.stack([GRAVEL, BRICK]) / 255
    whole = texture_table(image, features=CONFINED)
    image[0, 5:20] = np.nan
    holed = texture_table(image, features=CONFINED)
    assert all(holed[name] == whole[name] for name in whole if name.endswith("band1"))
    assert holed["glcm_contrast_band0"] != whole["glcm_contrast_band0"]


@pytest.mark.parametrize("name", sorted(set(BANKS) - {"lbp"}))
def test_mean_and_spread_of_every_descriptor(device, name):
    descriptor = torchtex.make_descriptor(name)
    columns = texture_table(BATCH[0].to(device), HALVES, features=[("it", descriptor)])
    right = descriptor(BATCH)[0, ..., 25:].flatten(1).double()
    assert_allclose(values(columns, "it_mean")[:, 1], right.mean(1), rtol=1e-4, atol=1e-6)
    assert_allclose(values(columns, "it_std")[:, 1], right.std(1, correction=0), rtol=1e-4, atol=1e-6)


def test_texton_histograms(device):
    bank = torchtex.RingWedge()
    textons = nn.Sequential(bank, torchtex.TextonDictionary(6, 10).fit(bank(BATCH)))
    columns = texture_table(BATCH[0].to(device), HALVES, features=[textons])
    assert list(columns) == ["label", *(f"textons_{code}" for code in range(6))]
    assert_allclose(
        values(columns)[:, 0], torchtex.global_histogram(textons(BATCH)[..., :25], 6)[0], atol=1e-7
    )


def test_descriptors_are_named_and_take_arguments():
    features = (
        "cielab+gabor",
        {"name": "laws", "size": 3},
        torchtex.LindebergScale(),
        {"name": "lbp", "points": 4},
    )
    names = list(texture_table(GRAVEL, features=features))
    assert {"cielab_gabor_mean_0", "laws_std_7", "lindeberg_scale_mean", "lbp_5"} <= set(names)
    assert "laws_std_8" not in names


def test_a_hole_hardly_moves_a_descriptors_mean():
    holed = GRAVEL / 255
    whole = texture_table(holed, features="gabor")
    holed[10:14, 10:14] = np.nan
    assert_allclose(values(texture_table(holed, features="gabor")), values(whole), rtol=0.2)


def test_tiles_change_nothing(monkeypatch):
    image, features = skimage.data.gravel()[:150, :140], ["lbp", {"name": "laws", "window": 3}, "intensity"]
    labels = np.arange(image.size).reshape(image.shape) // 4000
    whole = texture_table(image, labels, features=features)
    monkeypatch.setattr(maps, "TILE_SIDE", 16)
    assert_allclose(values(texture_table(image, labels, features=features)), values(whole), rtol=1e-5)


@pytest.mark.parametrize(
    "convert", [np.asarray, torch.from_numpy, lambda image: np.ma.masked_less(image, 60)]
)
def test_a_list_gives_the_rows_of_its_images(monkeypatch, convert):
    monkeypatch.setattr(stacker, "STACKED_PIXELS", 2 * GRAVEL.size)
    images = [convert(image.copy()) for image in (GRAVEL, BRICK, 255 - BRICK, GRAVEL[:20], GRAVEL / 255)]
    features = ["glcm", "lbp", "laws", "size"]
    columns = texture_table(images, features=features)
    assert columns["image"].tolist() == [0, 1, 2, 3, 4]
    expected = np.concatenate([values(texture_table(image, features=features)) for image in images], 1)
    assert_allclose(values(columns), expected, rtol=1e-6)


def test_a_list_with_regions():
    columns = texture_table([GRAVEL, GRAVEL, BRICK], [HALVES, 0 * HALVES, HALVES + 1])
    assert (columns["image"].tolist(), columns["label"].tolist()) == ([0, 0, 2, 2], [2, 5, 3, 6])
    assert_array_equal(values(columns)[:, 2:], values(texture_table(BRICK, HALVES)))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, ">i4", np.uint64, np.float64])
def test_label_values_near_two_to_the_31(dtype):
    columns = texture_table(GRAVEL, (2**31 - HALVES).astype(dtype))
    assert columns["label"].tolist() == [2**31 - 5, 2**31 - 2]
    assert_array_equal(values(columns)[:, ::-1], values(texture_table(GRAVEL, HALVES)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.int16])
def test_label_tensors_of_any_type(device, dtype):
    labels = torch.from_numpy(HALVES).to(dtype).T.contiguous().T
    assert_allclose(
        values(texture_table(GRAVEL, labels, device=device)), values(texture_table(GRAVEL, HALVES))
    )


def test_no_region_gives_no_row():
    features = [*CONFINED, "gabor", "size"]
    columns = texture_table(GRAVEL / 255, -HALVES, features=features)
    assert list(columns) == list(texture_table(GRAVEL, features=features))
    assert {len(column) for column in columns.values()} == {0}


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (9, 2)])
def test_an_image_too_small_for_a_pattern_is_nan(shape):
    assert np.isnan(values(texture_table(np.zeros(shape)), "lbp")).all()


def test_volumes_and_sizes():
    volume, labels = np.stack([GRAVEL, BRICK, GRAVEL]), np.stack([HALVES, HALVES, 0 * HALVES])
    columns = texture_table(volume[None], labels, spacing=(10, 0.5, 0.5))
    assert columns["volume"].tolist() == [5000, 5000]
    assert_array_equal(values(texture_table(volume, labels)), values(columns)[:-1])
    each = [values(texture_table(image, HALVES), "lbp") for image in (GRAVEL, BRICK)]
    assert_allclose(values(columns, "lbp"), np.mean(each, 0))
    assert texture_table(GRAVEL, HALVES, features="size")["area"].tolist() == [1000, 1000]


def test_inputs_are_left_alone():
    image, labels = GRAVEL / np.float32(255), HALVES.copy()
    texture_table(torch.from_numpy(image).requires_grad_(), labels, features=CONFINED)
    assert_array_equal(image, GRAVEL / np.float32(255))
    assert_array_equal(labels, HALVES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"regions": HALVES[:30]}, r"regions must have the size of image, \(40, 50\), got \(30, 50\)"),
        ({"regions": HALVES / 2}, "regions must hold whole numbers"),
        ({"image": np.zeros((40, 50, 3))}, "channels last"),
        ({"image": GRAVEL * 1.0}, r"image must lie in \[0, 1\].*value_range"),
        ({"image": "a.png"}, "image must be a torch.Tensor or a NumPy array"),
        ({"image": []}, "empty list"),
        ({"image": [GRAVEL, None, None]}, r"image\[1\] must be"),
        ({"image": [GRAVEL, np.stack([GRAVEL] * 2)]}, r"image\[1\] gives other columns"),
        ({"image": [GRAVEL] * 2, "regions": [HALVES]}, "for each of 2 images, got 1"),
        ({"features": []}, "at least one"),
        ({"features": ["haralick"]}, "each feature must be one of 'glcm', .*'gabor'"),
        ({"features": ["lbp", "lbp"]}, "lbp_r1_0 would come twice"),
        ({"features": [{"name": "glcm", "window": 3}]}, "each argument of glcm"),
        ({"features": [{"name": "glcm", "statistics": ["max"]}]}, "each statistic"),
        ({"features": [{"name": "intensity", "kind": 3}]}, "takes no arguments"),
        ({"features": [nn.AvgPool2d(2)]}, "a descriptor must give"),
        ({"levels": 1}, "levels must be from 2"),
        ({"distances": 2}, "distances must be a list"),
        ({"distances": [0]}, "each distance"),
        ({"value_range": (3, 3)}, "low < high"),
        ({"spacing": (1, 1, 1)}, r"spacing must be \(y, x\)"),
        ({"spacing": (1, 0)}, "positive lengths"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        texture_table(**{"image": GRAVEL, **arguments})


@pytest.mark.parametrize("shape", [(2, 40, 50), (1, 4, 20, 50)])
def test_the_references_give_the_same_table(monkeypatch, shape):
    """They are what a GPU runs."""
    image = np.ma.masked_less(np.stack([GRAVEL, BRICK]).reshape(shape), 30)
    labels = np.arange(image[0].size).reshape(shape[1:]) // 7 % 300 // 70
    expected = values(texture_table(image, labels, distances=(1, 60)))
    monkeypatch.setattr(cooccurrence, "region_pair_totals", region_pairs.totals_reference)
    monkeypatch.setattr(autocorrelation, "region_pair_moments", region_pairs.moments_reference)
    assert_allclose(values(texture_table(image, labels, distances=(1, 60))), expected, atol=1e-9)
