"""Volume models through the runner."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage

import torchtex
from tests.runs.files import ome_zarr, run, save, table
from torchtex.runs import Segment, process_files, volumes

SHAPE, SPACING = (20, 64, 72), (2.0, 0.5, 0.5)


def balls(shape=SHAPE):
    """One in the middle, and one that the first slice cuts."""
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    return sum(np.hypot(4 * (z - a), np.hypot(y - b, x - c)) < 14 for a, b, c in ((11, 40, 46), (0, 16, 18)))


def grainy(truth, seed=0):
    return np.random.default_rng(seed).normal(80 + 70 * truth, 12).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def solid():
    slices = np.where(np.isin(range(SHAPE[0]), (1, 6, 11))[:, None, None], balls(), -1)
    model = torchtex.fit([grainy(balls())[None]], [slices], spacing=SPACING)
    model.unit = "µm"
    return model


def imagej(name, volume, axes="ZYX", depth=2):
    about = {"axes": axes, "unit": "um", "spacing": depth}
    tifffile.imwrite(name, volume, imagej=True, resolution=(2, 2), metadata=about)


def nifti(name, volume):
    image = nibabel.Nifti1Image(
        volume.T, np.array([[0, 0.5, 0, 7], [0.5, 0, 0, 8], [0, 0, 2, 9], [0, 0, 0, 1]])
    )
    image.header.set_xyzt_units("micron")
    nibabel.save(image, name)


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(volumes, "MOST_WHOLE_PIXELS", 1000)
    monkeypatch.setattr(volumes, "BLOCK_SLICES", (7, 7))


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(("name", "write"), [("a.tif", imagej), ("a.nii.gz", nifti), ("a.zarr", ome_zarr)])
def test_a_volume_gets_the_models_results_in_its_own_format(solid, name, write, blocks, request):
    if blocks:
        request.getfixturevalue("in_blocks")
    write(name, volume := grainy(balls(), 1) // 2)  # whose brightness each block must judge alike
    process_files(Segment(solid), name, "out", probabilities="odds")
    labels, probabilities, unfamiliar = solid.predict(volume[None, None])
    assert (labels[0].numpy() == balls()).mean() > 0.98
    assert (torchtex.read_volume_mask(Path("out", name)) == labels[0]).float().mean() > 0.9999
    assert (torchtex.read_volume(Path("odds", name)) - probabilities[0]).abs().mean() < 1e-4
    assert torchtex.read_spacing(Path("out", name)) == torchtex.read_spacing(name)
    if write is nifti:
        np.testing.assert_array_equal(nibabel.load(Path("out", name)).affine, nibabel.load(name).affine)
    (row,) = table()
    assert (float(row["volume 1"]), row["unit"]) == (pytest.approx(0.5 * int(labels.sum()), rel=1e-3), "µm³")
    assert float(row["unfamiliarity"]) == pytest.approx(float(unfamiliar.float().mean()), abs=1e-3)
    assert process_files(Segment(solid), name, "out", probabilities="odds").kept


def test_wide_slices_go_in_tiles_through_a_device(solid, in_blocks, as_if_on_a_gpu, monkeypatch):
    monkeypatch.setattr(volumes, "PLANE_FLOATS", 1)
    volume = grainy(np.tile(balls()[8:12], (1, 1, 7)))
    ome_zarr("a.zarr", volume)
    process_files(Segment(solid), "a.zarr", "out", **as_if_on_a_gpu)
    assert (torchtex.read_volume_mask("out/a.zarr") == solid(volume[None, None])[0]).float().mean() > 0.999


@pytest.mark.parametrize("blocks", [False, True])
def test_a_series_of_volumes_has_objects_in_three_dimensions(solid, blocks, request):
    if blocks:
        request.getfixturevalue("in_blocks")
    imagej("a.tif", np.stack([grainy(balls()), grainy(balls()[::-1])]), "TZYX")
    process_files(Segment(solid), "a.tif", "out", objects=True, overlays="drawn")
    labels = tifffile.imread("out/a.tif")
    assert (labels.shape, [row["page"] for row in table()]) == ((2, *SHAPE), ["0", "1"])
    found = [row for row in table(name="objects.csv") if (row["page"], row["class"]) == ("0", "1")]
    cut, whole = found
    assert len(found) == ndimage.label(labels[0], np.ones((3, 3, 3)))[1]
    assert (cut["touches edge"], whole["touches edge"], whole["unit"]) == ("1", "0", "µm")
    assert [float(whole[name]) for name in ("slice", "row", "column")] == pytest.approx([11, 40, 46], abs=0.3)
    for name in "equivalent diameter", "major axis", "minor axis":
        assert float(whole[name]) == pytest.approx(14, rel=0.1)
    assert float(whole["volume"]) == 0.5 * int(whole["pixels"])


def test_a_stack_with_no_spacing_is_taken_to_have_the_models_but_no_units(solid):
    tifffile.imwrite("a.tif", volume := grainy(balls()))
    process_files(Segment(solid), "a.tif", "out")
    assert torch.equal(torchtex.read_volume_mask("out/a.tif"), solid(volume[None, None])[0])
    assert "unit" not in table()[0]


def test_what_a_volume_model_cannot_take_is_named(solid, capsys):
    solid.save("model")
    volume = grainy(balls())
    save("in/flat.png"), imagej("in/time.tif", volume, "TYX"), imagej("in/deep.tif", volume, depth=9)
    assert run("segment in --model model -o out") == 1
    deep, flat, time = capsys.readouterr().err.splitlines()
    assert "spacing is 9 x 0.5 x 0.5 µm, but the model learnt from voxels of 2 x 0.5 x 0.5 µm" in deep
    assert "volume model, and this is a 2-D image (48 x 48)" in flat
    assert "has the axes TYX" in time
    assert run("segment in/deep.tif --model model -o out --spacing 2000,500,500nm") == 0
    assert table()[0]["unit"] == "nm³"
