"""Probabilities, smoothing, unfamiliar images and images on another scale."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

import torchtex
from tests.runs.files import labels_of, run, save, scene, table, tiles_of
from tests.scenes import disc
from torchtex.files.pixels import read_header
from torchtex.runs import Segment, process_files, writing


@pytest.fixture(scope="module")
def eight_bit():
    torch.manual_seed(0)
    return torchtex.fit([scene(96, 96)], [disc()])


@pytest.mark.parametrize("which", ["model", "default_model"])
def test_probabilities_are_the_models_and_can_be_added_later(request, which, as_if_on_a_gpu):
    job = Segment(model := request.getfixturevalue(which))
    image = np.float32(scene()) / 255
    image[:3] = np.nan
    tifffile.imwrite("a.tif", image)
    process_files(job, "a.tif", "out")
    labels = Path("out/a.png").stat().st_ino
    assert process_files(job, "a.tif", "out", probabilities="out/odds", **as_if_on_a_gpu).written
    assert process_files(job, "a.tif", "out", probabilities="out/odds").kept
    assert Path("out/a.png").stat().st_ino == labels
    written = tifffile.imread("out/odds/a.tif")
    np.testing.assert_allclose(written[:, 3:], model.probabilities(image[None, None])[0, :, 3:], atol=1e-6)
    assert np.isnan(written[:, :3]).all()
    assert list(read_header(Path("out/odds/a.tif")).band_names) == model.class_names


def test_probabilities_of_a_stack_in_tiles(model, monkeypatch):
    monkeypatch.setattr(writing, "SPOOL_BYTES", 100)
    pages = np.stack([scene(), scene()])
    tifffile.imwrite("a.tif", pages, imagej=True, metadata={"axes": "TYX"})
    with tiles_of(32, Segment):
        process_files(Segment(model), "a.tif", "out", probabilities="odds")
    np.testing.assert_allclose(tifffile.imread("odds/a.tif"), model.probabilities(pages[:, None]), atol=1e-5)
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), model(pages[:, None]))


def test_smoothing_replaces_the_models_and_counts_as_an_option(model):
    model.save("model")
    save("a.png", pixels := scene())
    cheapest = model.values[model.costs(pixels[None, None]).argmin(1)[0]]
    assert not torch.equal(cheapest, labels_of(model, pixels))
    for option, expected in ("--smoothing 0", cheapest), ("", labels_of(model, pixels)):
        assert run(f"segment a.png --model model -o out {option}") == 0
        assert torch.equal(torchtex.read_mask("out/a.png"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model model --smoothing -1", "smoothing must be a number of at least 0"),
        ("--model model --probabilities out", "must lie outside each other"),
        ("--classes 2 --probabilities odds", "--probabilities goes with --model"),
    ],
)
def test_bad_options(model, options, message, capsys):
    model.save("model"), save("a.png")
    assert run(f"segment a.png -o out {options}") == 1
    assert message in capsys.readouterr().err


def test_unfamiliar_images_are_named(eight_bit, capsys):
    eight_bit.save("model")
    images = {
        "like.png": scene(96, 96),
        "unlike.png": np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8),
    }
    for name, pixels in images.items():
        save(Path("in", name), pixels)
    for _ in "fresh", "resumed":
        assert run("segment in --model model -o out") == 0
        assert capsys.readouterr().err.endswith("check the labels of unlike.png (100%)\n")
    expected = eight_bit.unfamiliarity(np.stack([*images.values()])[:, None])
    assert [float(row["unfamiliarity"]) for row in table()] == pytest.approx(expected.tolist())


@pytest.mark.parametrize("pages", [1, 3])
def test_another_scale_is_refused_but_not_a_dark_exposure_or_page(eight_bit, pages):
    grey = np.stack([scene(96, 96) for _ in range(pages)])
    with_a_dark_page = np.concatenate([np.uint16(grey) * 257, np.uint16(grey[:1]) // 8][: 1 + (pages > 1)])
    files = {
        "twelve": np.uint16(grey) * 16,
        "floats": np.float32(grey),
        "dim": grey // 2,
        "full": with_a_dark_page,
    }
    Path("in").mkdir()
    for name, pixels in files.items():
        tifffile.imwrite(f"in/{name}.tif", pixels, imagej=True, metadata={"axes": "TYX"})
    with pytest.warns(UserWarning, match="unlike the training images"):
        report = process_files(Segment(eight_bit), "in", "out", on_error=id)
    assert {path.stem for path in report.written} == {"dim", "full"}
    assert [("another scale" in cause) for cause in report.failed.values()] == [True, True]
