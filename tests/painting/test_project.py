"""Saving strokes and opening them again. None of it needs napari."""

import shutil
import sys

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import torchtex
from torchtex.cli import main
from torchtex.files.training import TrainingSet
from torchtex.painting.labeller import _in_order
from torchtex.painting.pictures import Picture, pictures_in
from torchtex.painting.project import Project

PIXELS = np.random.default_rng(0).integers(256, size=(3, 20, 30), dtype=np.uint8)
VOXELS = {"imagej": True, "resolution": (5, 5), "metadata": {"axes": "ZYX", "spacing": 2.0, "unit": "um"}}


def write_nifti(path):
    nibabel = pytest.importorskip("nibabel")
    nibabel.save(nibabel.Nifti1Image(PIXELS.T, np.diag([0.5, 0.5, 2, 1])), path)


FILES = {
    "grey.png": lambda path: Image.fromarray(PIXELS[0]).save(path),
    "colour.jpg": lambda path: Image.fromarray(np.moveaxis(PIXELS, 0, 2)).save(path),
    "bands.ome.tif": lambda path: tifffile.imwrite(
        path, np.tile(PIXELS, (3, 1, 1)), metadata={"axes": "CYX"}
    ),
    "volume.tif": lambda path: tifffile.imwrite(path, PIXELS, **VOXELS),
    "volume.nii.gz": write_nifti,
}


def painted(pictures):
    project = Project()
    first = project.add_pictures(pictures)[0]
    first.strokes = np.zeros(first.shape, np.uint8)
    first.strokes[..., 2:4, 3:9] = project.add_class("pore")
    first.strokes[..., 9, :] = project.add_class("grain", 200)
    return project


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for name in "a.png", "b.png":
        FILES["grey.png"](folder / name)
    return folder


@pytest.mark.parametrize("name", FILES)
def test_saved_strokes_open_again_and_are_masks_for_fit(name, tmp_path):
    for folder in "one", "two":
        (tmp_path / "images" / folder).mkdir(parents=True)
        FILES[name](tmp_path / "images" / folder / name)
    project = painted(pictures_in([tmp_path / "images"]))
    strokes = project.pictures[0].strokes
    assert project.pictures[0].pixels.shown()[0].shape[: strokes.ndim] == strokes.shape
    assert project.has_unsaved_work()
    project.save_strokes(tmp_path / "saved")
    assert not project.has_unsaved_work()

    again = Project.open(tmp_path / "saved")
    assert (again.classes, again.pictures[1].strokes) == (project.classes, None)
    np.testing.assert_array_equal(again.pictures[0].strokes, strokes)
    (_, first), (_, second) = TrainingSet(tmp_path / "images", tmp_path / "saved/masks")
    np.testing.assert_array_equal(first, np.where(strokes, strokes.astype(int), -1))
    assert second.eq(-1).all()


@pytest.mark.parametrize("bands", [[PIXELS[0]], [*PIXELS], [PIXELS], [PIXELS / 7, PIXELS]], ids=len)
def test_an_image_from_layers_is_saved_with_its_strokes(bands, tmp_path):
    project = painted([Picture.of_bands("../a:b", bands)])
    project.save_strokes(tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    before, after = project.pictures[0], Project.open(tmp_path / "saved").pictures[0]
    window = ..., *[1] * (len(before.shape) - 2), slice(0, 20), slice(5, 30)
    np.testing.assert_array_equal(after.pixels[window], before.pixels[window])
    np.testing.assert_array_equal(after.strokes, before.strokes)


def test_the_folder_may_move_with_its_images_or_alone(images, tmp_path):
    painted(pictures_in([images])).save_strokes(tmp_path / "saved")
    assert Project.open(shutil.copytree(tmp_path / "saved", tmp_path / "far/away")).has_strokes()
    images.rename(tmp_path / "far/images")
    assert Project.open(tmp_path / "far/away").has_strokes()
    with pytest.raises(FileNotFoundError, match=r"a\.png is missing"):
        Project.open(tmp_path / "saved")


def test_other_work_is_never_replaced(images, tmp_path):
    first, folder = painted(pictures_in([images])), tmp_path / "saved"
    first.save_strokes(folder)
    with pytest.raises(FileExistsError, match="other work"):
        painted(pictures_in([images])).save_strokes(folder)
    second = Project.open(folder)
    second.pictures[0].strokes[0] = 1
    second.save_strokes(folder)
    with pytest.raises(FileExistsError, match="other work"):
        first.save_strokes(folder)
    assert torchtex.read_mask(folder / "masks/a.tif")[0].equal(torch.ones(30).long())


def test_images_and_classes_keep_apart(images, tmp_path):
    project = painted(pictures_in([images]))
    FILES["colour.jpg"](tmp_path / "A.jpg")
    project.add_pictures(pictures_in([images / "b.png", tmp_path / "A.jpg"]))
    assert [picture.name for picture in project.pictures] == ["a", "b", "A 2"]
    value = project.add_class("pore")
    assert project.classes[value].name == "pore 2"
    with pytest.raises(ValueError, match="has 2 bands but a has 1"):
        project.add_pictures([Picture.of_bands("c", PIXELS[:2])])


def test_what_is_in_view_is_labelled_first():
    tiles = [np.s_[z : z + 1, 0:1024, x : x + 1024] for z in range(9) for x in (0, 1024)]
    assert [number for number, _ in _in_order(tiles, np.s_[4:5, 0:90, 1500:1600])] == [9, 8, 7, 11, 6, 10]


def test_the_command_says_what_it_lacks(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert main(["paint"]) == 1
    assert "pip install 'torchtex[napari]'" in capsys.readouterr().err
