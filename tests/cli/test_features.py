import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import torchtex
from tests.networks import BANKS
from torchtex.cli import main


@pytest.fixture
def folder(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(20, 24, 3), dtype=np.uint8)
    (tmp_path / "in/deep").mkdir(parents=True)
    Image.fromarray(pixels).save(tmp_path / "in/colour.png")
    tifffile.imwrite(tmp_path / "in/deep/grey.tif", pixels[..., 0].astype(np.uint16) * 235)
    return tmp_path


def features(folder, *options):
    return main(["features", str(folder / "in"), "-o", str(folder / "out"), "--device", "cpu", *options])


@pytest.mark.parametrize("name", [*BANKS, "cielab+lbp"])
def test_writes_what_the_module_gives(folder, name):
    assert features(folder, "--descriptor", name) == 0
    colour, grey = (
        torchtex.make_descriptor(name)(torchtex.read_image(folder / "in" / file))
        for file in ("colour.png", "deep/grey.tif")
    )
    np.testing.assert_array_equal(np.load(folder / "out/colour.npy"), colour)
    np.testing.assert_array_equal(tifffile.imread(folder / "out/deep/grey.tif"), grey)


def test_settings_grey_and_format(folder):
    options = "--set", "window=5", "--set", "angles=[0, 90]", "--grey", "--format", "tif"
    assert features(folder, "--descriptor", "glcm", *options) == 0
    red, green, blue = torchtex.read_image(folder / "in/colour.png")
    expected = torchtex.GLCM(5, angles=[0, 90])((0.299 * red + 0.587 * green + 0.114 * blue)[None])
    torch.testing.assert_close(torchtex.read_image(folder / "out/colour.tif"), expected)


@pytest.mark.parametrize(("method", "dtype"), [("uniform", np.uint8), ("default", np.uint16)])
def test_codes_take_the_smallest_type(folder, method, dtype):
    assert features(folder, "--descriptor", "lbp", "--set", f"method={method}", "--set", "points=16") == 0
    assert np.load(folder / "out/colour.npy").dtype == dtype


def test_principal_components_are_shared_and_uncorrelated(folder, capsys):
    options = "--descriptor", "patches", "--components", "3", "--format", "npy"
    assert features(folder, *options) == 1
    assert "try --grey" in capsys.readouterr().err
    assert features(folder, *options, "--grey") == 0
    both = np.concatenate([np.load(path).reshape(3, -1) for path in (folder / "out").rglob("*.npy")], axis=1)
    np.testing.assert_allclose(np.corrcoef(both), np.eye(3), atol=0.02)
    assert both.var(1).argmax() == 0


def test_bad_images_are_named_and_the_others_written(folder, capsys):
    (folder / "in/broken.png").write_bytes(b"no picture")
    tifffile.imwrite(folder / "in/heights.tif", np.full((9, 9), 900, np.float32))
    assert features(folder, "--descriptor", "glcm") == 1
    broken, heights = capsys.readouterr().err.splitlines()
    assert "broken.png" in broken
    assert "heights.tif" in heights
    assert "value_range" in heights
    assert sorted(path.name for path in (folder / "out").rglob("*.*")) == ["colour.npy", "grey.tif"]


@pytest.mark.parametrize(("options", "word"), [(["sift"], "'sift'"), (["lbp", "--set", "dots=8"], "'dots'")])
def test_bad_descriptor_writes_nothing(folder, capsys, options, word):
    assert features(folder, "--descriptor", *options) == 1
    assert word in capsys.readouterr().err
    assert not (folder / "out").exists()


def test_inputs_are_never_overwritten(folder, capsys):
    assert main(["features", str(folder / "in"), "-o", str(folder / "in"), "--descriptor", "lbp"]) == 1
    assert "would overwrite an input" in capsys.readouterr().err
