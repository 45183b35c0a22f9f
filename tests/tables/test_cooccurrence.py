import numpy as np
import pytest
import skimage.data
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix, graycoprops

from torchtex import texture_table

GRAVEL = skimage.data.gravel()[:60, :70]
COLUMNS = [
    "asm",
    "contrast",
    "dissimilarity",
    "homogeneity",
    "correlation",
    "variance",
    "entropy",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
]
IN_MAHOTAS = [
    "asm",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
]
IN_MIRP = [
    "energy",
    "contrast",
    "dissimilarity",
    "inv_diff_mom",
    "corr",
    "joint_var",
    "joint_entr",
    "sum_avg",
    "sum_var",
    "sum_entr",
    "diff_var",
    "diff_entr",
    "info_corr1",
    "info_corr2",
]


def glcm(*arguments, **options):
    return texture_table(*arguments, features=["glcm"], **options)


def blobs():
    """Regions that touch, one in two parts, and background."""
    y, x = np.mgrid[:60, :70]
    return ((y + 0.4 * x) // 13 % 4).astype(np.int32) * 3 * ((y - 30) ** 2 + (x - 30) ** 2 > 60)


def test_columns_and_rows():
    table = glcm(GRAVEL, blobs())
    assert list(table) == ["label", *(f"glcm_{name}" for name in COLUMNS)]
    assert table["label"].tolist() == [3, 6, 9]
    assert all(column.shape == (3,) for column in table.values())


def test_haralicks_own_example():
    """His four matrices have contrasts 14/24, 8/18, 24/24 and 32/18."""
    image = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]])
    table = glcm(image, levels=4, value_range=(0, 4))
    assert_allclose(table["glcm_contrast"], np.mean([14 / 24, 8 / 18, 24 / 24, 32 / 18]))


@pytest.mark.parametrize(("levels", "distance"), [(32, 1), (8, 3), (256, 2)])
def test_matches_scikit_image(device, levels, distance):
    labels, grey = blobs(), GRAVEL.astype(np.uint16) // (256 // levels)
    table = glcm(torch.from_numpy(GRAVEL.copy()).to(device), labels, levels=levels, distances=[distance])
    for row, label in enumerate(table["label"]):
        masked = np.where(labels == label, grey, levels)
        steps = [(distance * (2**0.5 if k % 2 else 1), k * np.pi / 4) for k in range(4)]
        each = [graycomatrix(masked, [far], [angle], levels + 1, symmetric=True) for far, angle in steps]
        matrix = np.concatenate(each, 3)[:-1, :-1]
        for name in "ASM", "contrast", "dissimilarity", "homogeneity", "correlation", "variance", "entropy":
            expected = graycoprops(matrix, name).mean() / (np.log(2) if name == "entropy" else 1)
            assert_allclose(table[f"glcm_{name.lower()}"][row], expected, rtol=1e-9)


@pytest.mark.parametrize("distance", [1, 2])
def test_matches_mahotas(distance):
    haralick = pytest.importorskip("mahotas").features.haralick
    labels, options = blobs(), {"distance": distance, "return_mean": True, "use_x_minus_y_variance": True}
    table = glcm(GRAVEL, labels, distances=[distance])
    table["glcm_sum_average"] += 2  # mahotas needs level 0 for the pixels to ignore
    for row, label in enumerate(table["label"]):
        expected = haralick((GRAVEL // 8 + 1) * (labels == label), ignore_zeros=True, **options)
        assert_allclose([table[f"glcm_{name}"][row] for name in IN_MAHOTAS], expected, rtol=1e-9)


def test_volumes_match_mirp():
    mirp = pytest.importorskip("mirp")
    volume = skimage.data.gravel()[:96, :14].reshape(8, 12, 14) // 16
    mask = np.random.default_rng(0).random(volume.shape) < 0.8
    (theirs,) = mirp.extract_features(
        image=volume + 1.0,
        mask=mask,
        base_feature_families="glcm",
        base_discretisation_method="none",
        glcm_spatial_method="3d_average",
    )
    table = glcm(volume[None], mask, levels=16, value_range=(0, 16))
    expected = [theirs[f"cm_{name}_d1_3d_avg"].item() for name in IN_MIRP]
    assert_allclose([table[f"glcm_{name}"].item() for name in COLUMNS], expected, rtol=1e-9)


def test_volumes_have_thirteen_directions(device):
    layers = (torch.arange(6, device=device) % 2)[None, :, None, None].expand(1, 6, 5, 7) * 0.9
    table = glcm(layers, levels=2)
    assert_allclose(table["glcm_contrast"], 9 / 13)  # the four within a slice see no change
    assert_allclose(table["glcm_sum_average"], 3)  # of levels 1 and 2


def test_bands_and_distances_add_suffixes():
    bands = np.stack([GRAVEL, GRAVEL[::-1]])
    table = glcm(bands, blobs(), distances=(1, 4))
    assert len(table) == 1 + 4 * 14
    assert_array_equal(table["glcm_imc1_d4_band1"], glcm(bands[1], blobs(), distances=[4])["glcm_imc1"])
    assert_array_equal(table["glcm_asm_d1_band0"], glcm(bands, blobs())["glcm_asm_band0"])


def test_further_statistics():
    names = ["cluster_shade", "mean", "cluster_prominence"]
    table = texture_table(GRAVEL, features=[{"name": "glcm", "statistics": names}])
    p = graycomatrix(GRAVEL // 8, [1], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)[:, :, 0]
    i, j = np.mgrid[:32, :32][..., None]
    mean = (i * p).sum((0, 1))
    shade, prominence = (((i + j - 2 * mean) ** power * p).sum((0, 1)) for power in (3, 4))
    assert_allclose([table[f"glcm_{name}"].item() for name in names], np.mean([shade, mean, prominence], 1))


def test_a_region_too_small_for_a_pair_is_nan():
    labels = np.zeros((60, 70), int)
    labels[0, 0], labels[5, 5:7] = 1, 2
    table = glcm(GRAVEL, labels)
    assert all(np.isnan(table[f"glcm_{name}"][0]) for name in COLUMNS)
    # Directions with no pair are left out of the mean.
    assert table["glcm_contrast"][1] == (int(GRAVEL[5, 5]) // 8 - int(GRAVEL[5, 6]) // 8) ** 2


@pytest.mark.parametrize("levels", [32, 65536])
def test_a_constant_image(device, levels):
    table = glcm(torch.full((1, 150, 111), 0.3, device=device), levels=levels)
    expected = dict.fromkeys(COLUMNS, 0) | dict.fromkeys(["asm", "homogeneity", "correlation"], 1)
    expected["sum_average"] = 2 * int(0.3 * levels)
    assert {name: table[f"glcm_{name}"].item() for name in COLUMNS} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32])
def test_value_range_is_in_the_images_own_units(dtype):
    """Every value lies on the edge of a level."""
    steps = GRAVEL.astype(int) % 56
    table = glcm((25 * steps - 1000).astype(dtype), levels=56, value_range=(-1000, 400))
    expected = glcm((steps + 0.5) / 56, levels=56)
    assert_array_equal(list(table.values()), list(expected.values()))


def test_a_scaled_range_is_refused_for_integers():
    with pytest.raises(ValueError, match=r"units of image's integers.*\(0, 0.5\)"):
        glcm(GRAVEL, value_range=(0, 0.5))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.int64])
def test_values_that_fill_little_of_their_type_are_refused(dtype):
    reflectance = 300 + 6 * GRAVEL.astype(dtype)
    reflectance[0, 0] = 30_000
    with pytest.raises(
        ValueError, match=r"would look flat: most values lie from \d+ to 1\d\d\d, .*value_range"
    ):
        glcm(reflectance)
    assert glcm(reflectance, value_range=(300, 1800))["glcm_contrast"] > 5


def test_dark_and_full_range_images_pass():
    assert glcm(GRAVEL // 32)["glcm_contrast"] == 0
    assert glcm(GRAVEL // 32 / 255)["glcm_contrast"] == 0
    assert glcm(np.full((9, 9), 700, np.uint16))["glcm_contrast"] == 0
    assert glcm(GRAVEL.astype(np.uint16) * 257)["glcm_contrast"] == glcm(GRAVEL)["glcm_contrast"]
    cell_on_dim_noise = np.pad(GRAVEL.astype(np.uint16) * 250, 200) + np.arange(470, dtype=np.uint16)
    assert glcm(cell_on_dim_noise, np.pad(GRAVEL > -0.5, 200))["glcm_contrast"] > 5


def test_a_range_may_come_from_numpy():
    wide = (200 * GRAVEL.astype(int) - 25_000).astype(np.int16)
    expected = glcm(wide, value_range=(int(wide.min()), int(wide.max())))["glcm_contrast"]
    assert expected > 5
    for value_range in (wide.min(), wide.max()), np.percentile(wide, [0, 100]):
        assert glcm(wide, value_range=value_range, distances=np.array([1]))["glcm_contrast"] == expected


def test_a_raw_range_is_refused_for_a_scaled_image():
    with pytest.raises(ValueError, match="divide the range as the image was divided"):
        glcm(GRAVEL / 255, value_range=(200, 3200))
