"""The grey levels of co-occurrence follow the values that the files really hold."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import torchtex
from tests.runs.files import run, save, scene
from torchtex.files.pixels import read_header
from torchtex.runs import Features, process_files
from torchtex.runs.stamps import read_stamp


def reflectance(name, dtype="uint16", low=300, high=1800, hot=None):
    pixels = np.random.default_rng(0).uniform(low, high, (48, 48)).astype(dtype)
    if hot:
        pixels[0, 0] = hot
    Path(name).parent.mkdir(exist_ok=True)
    tifffile.imwrite(name, pixels)
    return pixels


def contrast(path):
    return float(np.median(tifffile.imread(path)[3]))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint16", 300, 1800), ("uint16", 20_000, 21_000), ("int16", -900, 400), ("float32", 0.03, 0.18)],
)
def test_levels_follow_the_bulk_and_are_printed_and_stored(dtype, low, high, capsys):
    reflectance("in/a.tif", dtype, low, high), reflectance("in/b.tif", dtype, low, high, hot=30_000)
    eight_bit = save("in/c.png")
    assert run("features in --descriptor glcm -o out") == 0
    # Noise that is spread evenly over n levels has a contrast of n² / 6.
    assert contrast("out/a.tif") == pytest.approx(contrast("out/b.tif"), rel=0.01)
    assert 16**2 / 6 < contrast("out/a.tif") < 1.2 * 32**2 / 6
    first, last = read_stamp(Path("out/a.tif")).value_ranges[dtype]
    assert f"the levels of {dtype} files divide {first:g} to {last:g}" in capsys.readouterr().out
    np.testing.assert_array_equal(np.load("out/c.npy"), torchtex.GLCM()(torchtex.read_image(eight_bit)))


def test_so_do_those_of_a_joined_descriptor_in_python():
    reflectance("a.tif")
    job = Features("glcm+lbp")
    process_files(job, "a.tif", "out")
    assert contrast("out/a.tif") / job.descriptor.scales[0] > 16**2 / 6
    assert job.levels is None


@pytest.mark.parametrize(("dtype", "black"), [("uint16", 0), ("int16", -32768)])
def test_a_stated_range_is_in_the_files_own_units(dtype, black, capsys):
    reflectance("a.tif", dtype)
    assert run("features a.tif --descriptor glcm --set value_range=[0,0.0625] -o out") == 1
    assert "the files' own units" in capsys.readouterr().err
    assert run("features a.tif --descriptor glcm --set value_range=[200,3200] -o out") == 0
    expected = torchtex.GLCM(value_range=[(end - black) / 65535 for end in (200, 3200)])
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), expected(torchtex.read_image("a.tif")))


def test_a_file_that_would_come_out_flat_is_refused(monkeypatch):
    monkeypatch.setattr("torchtex.runs.levels.SAMPLED_FILES", 1)
    reflectance("in/a.tif", low=30_000, high=32_000), reflectance("in/b.tif")
    with pytest.raises(
        ValueError, match=r"a\.tif: its values lie from 29\d+ to 32\d+, but the levels divide 0"
    ):
        process_files(Features("glcm"), "in", "out")


def test_bands_are_named():
    about = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", np.stack([scene(), scene()]), metadata=about)
    process_files(Features("glcm+gabor"), "a.ome.tif", "out")
    names = read_header(Path("out/a.ome.tif")).band_names
    assert (names[3], names[5], names[10]) == ("DAPI GLCM contrast", "GFP GLCM energy", "DAPI Gabor 1")
