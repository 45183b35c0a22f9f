from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import torchtex
from torchtex.cli import main


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (96, 192), np.uint8)
    pixels[:, 96:] = pixels[:, 96:] // 8 + 200 * (np.arange(96) // 3 % 2)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def segment(picture, *options):
    return main(["segment", str(picture), "--device", "cpu", "-o", str(picture.parent / "out"), *options])


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--classes auto", {}),
        ("--classes 3 --seed 4", {"classes": 3, "seed": 4}),
        (
            "--classes 2 --recipe haddad-natural-L9 --window 9 --refine none --descriptor lbp",
            {
                "classes": 2,
                "recipe": replace(torchtex.RECIPES["haddad-natural-L8"], descriptor="lbp", window=9),
            },
        ),
    ],
)
def test_segment_writes_what_cluster_returns(picture, options, arguments):
    assert segment(picture, *options.split()) == 0
    wanted = torchtex.cluster(torchtex.read_image(picture)[None], **arguments)[0]
    assert wanted.any()
    assert torch.equal(torchtex.read_mask(picture.parent / "out/a.png"), wanted)


def test_fit_takes_a_recipes_parts(picture, tmp_path):
    (tmp_path / "b.png").write_bytes(picture.read_bytes())
    options = ["--descriptor", '{"name": "laws", "size": 3}', "--score", "mixture", "--pca", "2"]
    assert main(["fit", "--samples", str(tmp_path), *options, "-o", str(tmp_path / "m.safetensors")]) == 0
    wanted = torchtex.Recipe({"name": "laws", "size": 3}, "mixture", pca=2)
    assert torchtex.load(tmp_path / "m.safetensors").recipe == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes 300", "--classes must be from 1 to 256, got 300"),
        ("--classes 2 --recipe fotographs", "try photographs"),
        ("--classes 2 --descriptor gabbor", "got 'gabbor'"),
        ("--classes 2 --metric emd", "--metric goes with --score histogram"),
        ("--model m --window 9", "--window goes with --classes"),
    ],
)
def test_bad_options_write_nothing(picture, capsys, options, message):
    assert segment(picture, *options.split()) == 1
    assert message in capsys.readouterr().err
    assert not (picture.parent / "out").exists()


@pytest.mark.parametrize("count", ["0", "-1", "two"])
def test_a_bad_count(picture, capsys, count):
    with pytest.raises(SystemExit):
        segment(picture, "--classes", count)
    assert f"auto or a whole number of at least 1, got {count}" in capsys.readouterr().err


def test_recipes_lists_each_with_its_parts(capsys):
    assert main(["recipes"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [name for name, use, *_ in lines if use == "boundaries"] == list(torchtex.BOUNDARY_RECIPES)
    rows = {name: parts for name, *parts in lines if parts[0] != "boundaries"}
    assert list(rows) == list(torchtex.RECIPES)
    assert {"fit,", "lbp", "expansion", "histograms=border", "refine=edges"} <= set(
        rows["haddad-brodatz-L24"]
    )
    assert rows["chang-glcm-fcm"][:4] == ["cluster", "glcm", "distance", "fuzzy"]
