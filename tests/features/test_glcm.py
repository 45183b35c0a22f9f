import itertools

import numpy as np
import pytest
import torch
from scipy.special import entr, xlogy
from skimage.feature import graycomatrix, graycoprops
from torch.testing import assert_close

from tests.features.patterns import centre, coordinates
from torchtex import GLCM, Gabor, glcm_features, make_descriptor
from torchtex.features.glcm import ANGLES

NAMES = "ASM", "entropy", "homogeneity", "contrast", "correlation"


def by_scikit_image(grey, window, levels, distance, angles):
    """Level `levels` marks a missing pixel, and is cut from the matrix."""
    result = np.full((5, *grey.shape), np.nan)
    for y, x in itertools.product(*map(range, grey.shape)):
        top, left = y - window // 2, x - window // 2
        part = grey[max(top, 0) : top + window, max(left, 0) : left + window]
        matrix = graycomatrix(part, [distance], np.radians(angles), levels + 1, symmetric=True)[:-1, :-1]
        matrix = matrix[..., matrix.sum((0, 1, 2)) > 0]
        if matrix.size:
            result[:, y, x] = [graycoprops(matrix, name).mean() for name in NAMES]
    return result


@pytest.mark.parametrize(
    ("window", "levels", "distance", "angles", "missing"),
    [
        (17, 32, 1, (0, 45, 90, 135), 0),
        (8, 5, 3, (0, 45, 90, 135), 0),
        (2, 2, 1, (0, 45, 90, 135), 0),
        (5, 8, 2, (-20, 110, 200), 0.3),
        (3, 4, 1, (45,), 0.6),
        (33, 100, 5, (90, 135), 0.1),
    ],
)
def test_matches_scikit_image(device, window, levels, distance, angles, missing):
    image, mask = torch.rand(13, 20), torch.rand(13, 20) >= missing
    image[:6, :7] = 0.5  # a flat corner, whose correlation is 1
    grey = (image * levels).byte().masked_fill(~mask, levels).numpy()
    expected = by_scikit_image(grey, window, levels, distance, angles)
    batch, mask = image[None, None].to(device), mask[None].to(device)
    masked = glcm_features(batch, window, levels, distance, angles=angles, mask=mask)
    np.testing.assert_allclose(masked[0].cpu(), expected, rtol=1e-5, atol=1e-6)
    holed = GLCM(window, levels, distance, angles)(batch.masked_fill(~mask, torch.nan))
    assert_close(holed, masked, rtol=0, atol=0, equal_nan=True)


def test_window_without_a_pair_is_nan(device):
    mask = torch.ones(1, 12, 12, dtype=torch.bool, device=device)
    mask[:, :6] = False
    features = GLCM(5)(torch.rand(1, 1, 12, 12, device=device), mask)
    assert features[:, :, :4].isnan().all()
    assert features[:, :, 4:].isfinite().all()


def test_constant_image(device):
    features = glcm_features(torch.full((1, 1, 20, 20), 0.3, device=device)).cpu()
    assert_close(features, torch.tensor([1.0, 0, 1, 0, 1])[None, :, None, None].expand_as(features))
    assert features[:, 1].count_nonzero() == 0


def test_45_degrees_points_down_and_right_as_in_the_banks():
    x, y = coordinates(33)
    stripes = 0.5 + 0.4 * torch.cos((x + y) * torch.pi / 4)  # constant from bottom left to top right
    contrast = {angle: centre(GLCM(angles=[angle])(stripes))[3] for angle in (0, 45, 90, 135)}
    assert contrast[135] == 0
    assert max(contrast, key=contrast.get) == 45
    assert centre(Gabor([2**0.5 / 8], orientations=4)(stripes)).argmax() == 1


def test_sixteen_bit_values_are_quantised(device):
    values = torch.randint(60001, (1, 1, 20, 20), device=device)
    expected = glcm_features((values // 2048 + 0.5) / 32, 7, 32)
    assert torch.equal(glcm_features(values.float(), 7, 32, value_range=(0, 65536)), expected)
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\], got values from .* value_range"):
        glcm_features(values.float().index_fill(3, torch.tensor([0], device=device), torch.nan), 7, 32)


def test_values_past_the_range_take_the_nearest_level():
    batch = torch.rand(1, 1, 12, 12) * 1.2 - 0.1
    assert torch.equal(glcm_features(batch, 5, 8), glcm_features(batch.clamp(0, 0.999), 5, 8))


def test_any_number_of_levels(device):
    steps = torch.randint(8, (1, 1, 9, 9), device=device).double()
    few, many = (glcm_features((steps + n - 7.5) / n, 5, n) for n in (8, 65536))
    assert_close(many, few, rtol=0, atol=1e-8)


def test_a_long_slide_gathers_no_error(device):
    batch = torch.rand(1, 1, 257, 263, device=device)
    whole, corner = glcm_features(batch), glcm_features(batch[..., 200:, 200:])
    assert torch.equal(whole[..., 208:, 208:], corner[..., 8:, 8:])
    assert_close(whole.cpu(), glcm_features(batch.cpu()))


@pytest.mark.parametrize(
    ("mask", "message"),
    [(torch.ones(1, 8, 8), "boolean .* got torch.float32"), (torch.ones(1, 8, 7).bool(), r"got \(1, 8, 7\)")],
)
def test_bad_mask(mask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        glcm_features(torch.rand(1, 1, 8, 8), mask=mask)


def by_definition(grey, levels):
    """Every statistic of a window, from its matrices."""
    rows = []
    for p in graycomatrix(grey, [1], np.radians(ANGLES), levels, symmetric=True, normed=True)[:, :, 0].T:
        i, j = np.indices(p.shape)
        by_sum, by_gap = (np.bincount(k.ravel(), p.ravel()) for k in (i + j, abs(i - j)))
        mean, gap, independent = (i * p).sum(), (abs(i - j) * p).sum(), np.outer(p.sum(0), p.sum(1))
        variance, joint = ((i - mean) ** 2 * p).sum(), entr(p).sum()
        rows.append(
            {
                "asm": (p**2).sum(),
                "contrast": ((i - j) ** 2 * p).sum(),
                "dissimilarity": gap,
                "homogeneity": (p / (1 + (i - j) ** 2)).sum(),
                "correlation": ((i - mean) * (j - mean) * p).sum() / variance,
                "variance": variance,
                "entropy": joint,
                "sum_average": ((i + j) * p).sum(),
                "sum_variance": ((i + j - 2 * mean) ** 2 * p).sum(),
                "sum_entropy": entr(by_sum).sum(),
                "difference_variance": ((abs(i - j) - gap) ** 2 * p).sum(),
                "difference_entropy": entr(by_gap).sum(),
                "imc1": (joint + xlogy(p, independent).sum()) / entr(p.sum(0)).sum(),
                "imc2": np.sqrt(1 - np.exp(-2 * (entr(independent).sum() - joint) / np.log(2))),
                "mean": mean,
                "cluster_shade": ((i + j - 2 * mean) ** 3 * p).sum(),
                "cluster_prominence": ((i + j - 2 * mean) ** 4 * p).sum(),
            }
        )
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize("levels", [6, 256, 300])
def test_every_statistic_by_name(device, levels):
    grey = torch.randint(max(levels - 9, 0), levels, (12, 15))
    batch = ((grey + 0.5) / levels)[None, None].to(device)
    for y, x in (0, 0), (6, 8), (11, 3):
        expected = by_definition(grey[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].numpy(), levels)
        together = glcm_features(batch, 7, levels, statistics=list(expected))[0, :, y, x].cpu()
        np.testing.assert_allclose(together, list(expected.values()), rtol=1e-5, atol=1e-5)
    for name, value in expected.items():
        alone = GLCM(7, levels, statistics=[name])(batch)
        assert alone[0, :, y, x].item() == pytest.approx(value, rel=1e-5, abs=1e-5)


def test_chosen_bands(device):
    batch = torch.rand(2, 4, 9, 9, device=device)
    batch[:, 1] = 900  # a band that is not chosen may be on any scale
    chosen = make_descriptor({"name": "glcm", "window": 5, "bands": [3, 0], "statistics": ["mean", "energy"]})
    assert torch.equal(chosen(batch), glcm_features(batch[:, [3, 0]], 5, statistics=["mean", "asm"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": ["inertia"]}, "each statistic must be one of 'mean', 'asm'.* got 'inertia'"),
        ({"statistics": "mean"}, "statistics must be a list"),
        ({"bands": [2]}, "each of bands must be from 0 to 1, got 2"),
        ({"bands": []}, "bands must be a list"),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(ValueError, match=message):
        GLCM(**options)(torch.rand(1, 2, 8, 8))


@pytest.mark.parametrize("black", [0, -32768])
def test_reflectance_is_refused_rather_than_flat(device, black):
    counts = torch.randint(300, 1801, (1, 3, 40, 40), device=device).float()
    counts[:, 2] += 4000  # near infrared
    counts[..., :15] = black
    counts[0, 0, 20, 20] = 20_000
    batch = (counts - black) / 65535
    for describe in glcm_features, GLCM():
        with pytest.raises(
            ValueError, match=r"would look flat: most values lie from 0\.\d+ to .*value_range"
        ):
            describe(batch)
    with pytest.raises(ValueError, match=r"within \[0, 1\], but value_range is \(200, 3200\); divide"):
        glcm_features(batch, value_range=(200, 3200))
    scaled = glcm_features(batch, value_range=((300 - black) / 65535, (1800 - black) / 65535))
    assert scaled[0, 3, 20, 30] > 100


def test_images_that_are_really_flat_or_dark_are_not_refused():
    dark, faint = torch.randint(9, (1, 1, 20, 20)), torch.rand(1, 1, 20, 20)
    for batch in dark / 255, 0.5 + faint / 100, torch.full((1, 1, 9, 9), 700 / 65535):
        assert glcm_features(batch).isfinite().all()
    assert GLCM().eval()(dark / 65535).isfinite().all()
    assert glcm_features((dark > 4).float(), value_range=(0, 4096)).isfinite().all()
