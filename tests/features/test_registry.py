"""What every descriptor promises to recipes."""

import json
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from tests.networks import BANKS
from torchtex import DESCRIPTORS, Gabor, Patches, make_descriptor
from torchtex.features import tiling

each_name = pytest.mark.parametrize("name", BANKS)


def assert_same(name, actual, expected):
    if name in ("blobworld", "polarity-scale", "lindeberg-scale"):  # rounding may tip a choice of scale
        assert (actual - expected).abs().gt(1e-4).float().mean() < 1e-3
    else:
        assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_names_are_listed_without_importing_pytorch():
    script = "import sys, torchtex; print(*torchtex.DESCRIPTORS); sys.exit('torch' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == list(DESCRIPTORS)


def test_names_give_classes_and_a_program_can_add_its_own(monkeypatch):
    monkeypatch.setitem(DESCRIPTORS, "mine", Patches)
    assert DESCRIPTORS["gabor"] is dict(DESCRIPTORS)["gabor"] is Gabor
    assert make_descriptor({"name": "mine", "size": 3}).radius == 1


@each_name
def test_tiles_with_the_radius_as_margin_give_the_whole(name, device):
    module, batch = make_descriptor(name).to(device), torch.rand(1, 1, 257, 263, device=device)
    whole, reach = module(batch), module.radius
    first = module(batch[..., : 100 + reach, : 90 + reach])
    last = module(batch[..., 200 - reach :, 190 - reach :])
    assert_same(name, first[..., :100, :90], whole[..., :100, :90])
    assert_same(name, last[..., reach:, reach:], whole[..., 200:, 190:])


@pytest.mark.parametrize("name", ["sorted-ring-wedge", "cielab", "blobworld", "gradients", "lindeberg-scale"])
def test_own_strips_give_the_whole(name, monkeypatch):
    module = make_descriptor(name)
    side = max(15 * module.radius, 301)  # a piece is up to 14 radii wide
    batch = torch.rand(2, 1, side + 9, side)
    monkeypatch.setattr(tiling, "_CPU_VALUES", 1 << 30)
    whole = module(batch)
    monkeypatch.setattr(tiling, "_CPU_VALUES", 5000)
    assert_same(name, module(batch), whole)


@pytest.mark.parametrize("name", sorted(set(BANKS) - {"lbp", "cielab", "joined"}))
def test_channels_are_described_one_after_another(name):
    module, batch = make_descriptor(name), torch.rand(2, 2, 20, 24)
    assert_same(name, module(batch), torch.cat([module(batch[:, :1]), module(batch[:, 1:])], dim=1))


@pytest.mark.parametrize("name", sorted(set(BANKS) - {"lbp", "glcm"}))
def test_a_missing_pixel_gives_nan_only_within_the_radius(name):
    module, batch = make_descriptor(name), torch.rand(1, 1, 8, 200)
    batch[..., 0] = torch.nan
    result = module(batch)
    assert result[..., 0].isnan().any()
    assert result[..., module.radius + 1 :].isfinite().all()


@each_name
def test_bad_images_are_named(name):
    module = make_descriptor(name)
    with pytest.raises(TypeError, match=r"got torch.uint8; convert it with .float\(\) / 255"):
        module(torch.zeros(1, 1, 8, 8, dtype=torch.uint8))
    with pytest.raises(ValueError, match=r"shape \(B, C, H, W\), got \(8, 8\)"):
        module(torch.zeros(8, 8))
    with pytest.raises(TypeError, match="got ndarray"):
        module(torch.zeros(1, 1, 8, 8).numpy())


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ('"sift"', "descriptor must be one of 'ring-wedge', .* got 'sift'"),
        ('"cielab+sift"', "got 'sift'"),
        ('{"size": 3}', "got None"),
        ('{"name": "patches", "side": 3}', "each argument of patches must be one of 'size', got 'side'"),
        ('{"name": "patches", "size": 2.5}', "size must be an integer, got 2.5"),
        ('{"name": "ring-wedge", "size": 24}', "size must be odd, got 24"),
        ('{"name": "ring-wedge", "learnable": "no"}', "learnable must be True or False, got 'no'"),
        ('{"name": "gabor", "frequencies": [4]}', "each of frequencies must be from 0 to 0.5, got 4"),
        ('{"name": "gabor", "frequencies": 0.1}', "frequencies must be a list .* got 0.1"),
        ('{"name": "gabor", "frequencies": [0.001]}', "at most 1023 pixels wide"),
        ('{"name": "gabor", "part": "real"}', "part must be one of .* got 'real'"),
        ('{"name": "laws", "size": 9}', "size must be one of 3, 5, 7, got 9"),
        ('{"name": "laws", "size": 3, "masks": ["RR"]}', "each mask of size 3 .* got 'RR'"),
        ('{"name": "lbp", "points": 64}', "points must be from 1 to 62, got 64"),
        ('{"name": "lbp", "radius": 0}', "radius must be a positive number, got 0"),
        ('{"name": "lbp", "method": "var"}', "got 'var'"),
        ('{"name": "glcm", "levels": 1}', "levels must be from 2 to 65536, got 1"),
        ('{"name": "glcm", "window": 3, "distance": 3}', "got 3 with window 3"),
        ('{"name": "glcm", "angles": []}', r"angles must be a list of degrees, got \[\]"),
        ('{"name": "glcm", "value_range": [1, 0]}', r"low < high, got \[1, 0\]"),
        ('{"name": "cielab", "sigma": -1}', "sigma must be a number from 0 to 1000, got -1"),
        ('{"name": "blobworld", "sigmas": [NaN]}', "each of sigmas must be a positive number, got nan"),
        ('{"name": "joined", "weights": [1]}', r"each of 2 parts, got \[1\]"),
    ],
)
def test_bad_arguments_are_named(choice, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_descriptor(json.loads(choice))
