import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchtex
from tests.scenes import disc, grain
from torchtex.cli import main

QUICK = "--recipe haddad-brodatz-L25"


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pixels = (pixels[0] * 255 if pixels.is_floating_point() else pixels).byte()
    Image.fromarray(pixels.numpy()).save(name, **options)


def run(command):
    return main(command.split())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, seeded):
    monkeypatch.chdir(tmp_path)
    save("images/a.tif", grain(disc()))
    save("masks/a.png", 85 * disc())
    save("new/deep/b.png", grain(1 - disc()))


def share_right(expected):
    return (torchtex.read_mask("out/deep/b.png") == expected).float().mean()


def test_from_masks(device, capsys):
    assert run(f"fit --images images --masks masks --device {device} -o model") == 0
    assert run(f"segment new --model model --device {device} -o out") == 0
    assert share_right(85 * (1 - disc())) > 0.95
    assert "255 means unlabelled" in capsys.readouterr().out
    assert run(f"segment new --model model --device {device} -o out") == 0


def test_from_sample_files_and_folders(capsys):
    save("samples/across.png", grain(torch.zeros(64, 64)))
    save("samples/down/1.png", grain(torch.ones(64, 64)))
    save("samples/down/2.bmp", grain(torch.ones(50, 70)))
    assert run("fit --samples samples -o model") == run("segment new --model model -o out") == 0
    assert "0 = across.png, 1 = down" in capsys.readouterr().out
    assert share_right(1 - disc()) > 0.95


def test_colour_scribbles_give_colour_labels():
    colours = torch.tensor([[0, 0, 255], [0, 255, 0], [255, 255, 255]])
    save("masks/a.png", colours[disc().where(torch.arange(96) % 8 == 0, 2)])
    assert run(f"fit --images images --masks masks --ignore #FFFFFF {QUICK} -o model") == 0
    assert run("segment new --model model -o out") == 0
    assert share_right(torch.tensor([0x0000FF, 0x00FF00])[1 - disc()]) > 0.9
    with Image.open("out/deep/b.png") as picture:
        assert picture.mode == "RGB"


def test_a_grey_mask_saved_as_rgb_keeps_its_values():
    mask = 85 * disc()
    mask[:9] = 255
    save("masks/a.png", mask[..., None].expand(-1, -1, 3))
    assert run(f"fit --images images --masks masks --ignore 255 {QUICK} -o model") == 0
    assert torchtex.load("model").values.tolist() == [0, 85]


def jpeg_mask():
    Path("masks/a.png").unlink()
    save("masks/a.jpg", 255 * disc())


def soft_mask():
    Image.fromarray(np.uint8(255 * disc(400, 400))).resize((96, 96)).save("masks/a.png")


FIT = f"fit --images images --masks masks {QUICK} -o"


@pytest.mark.parametrize(
    ("prepare", "command", "message"),
    [
        (lambda: save("masks/a.png", disc(9, 8)), f"{FIT} model", r"a\.tif is 96 x 96 .*a\.png is 9 x 8"),
        (lambda: save("images/b.png", disc()), f"{FIT} model", r"masks has no file to match .*b\.png"),
        (lambda: Path("images/a.tif").write_text("x"), f"{FIT} model", r"cannot read .*a\.tif"),
        (jpeg_mask, f"{FIT} model", r"a\.jpg is a JPEG"),
        (soft_mask, f"{FIT} model", r"a\.png looks anti-aliased"),
        (None, f"{FIT} masks/a.png", r"a\.png exists and torchtex did not write it"),
        (None, f"{FIT} model --device tpu", "--device must be one of .* got tpu"),
        (None, "fit --images images -o model", "--images images needs --masks"),
        (None, "fit --samples nowhere -o model", "nowhere is not a folder"),
        (Path("images/empty").mkdir, "fit --samples images -o model", "class empty has no pixels"),
        (None, "segment new --model nowhere -o out", "nowhere: No such file"),
        (None, "segment new --model masks/a.png -o out", r"a\.png is damaged or is not a model file"),
        (lambda: run(f"{FIT} model"), "segment images --model model -o masks", "torchtex did not write it"),
        (lambda: run(f"{FIT} model"), "segment new --model model -o new", "would overwrite an input"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(prepare, command, message, capsys):
    if prepare:
        prepare()
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert run(command) == 1
    assert re.fullmatch(f"torchtex: error: .*{message}.*\n", capsys.readouterr().err)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_bad_files_are_named_and_the_rest_are_done(capsys):
    run(f"{FIT} model")
    Path("new/broken.png").write_bytes(b"")
    save("new/colour.png", torch.randint(256, (9, 9, 3)))
    assert run("segment new --model model -o out") == 1
    broken, colour = capsys.readouterr().err.splitlines()
    assert "broken.png" in broken
    assert "colour.png: the image must have 1 channel, got 3" in colour
    assert share_right(85 * (1 - disc())) > 0.9


def test_demo(capsys):
    assert run("demo -o shown") == 0
    assert float(re.search(r"accuracy ([\d.]+)%", capsys.readouterr().out)[1]) > 95
    assert torchtex.read_image("shown/demo.png").std() > 0.1


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "torchtex", "--help"]
    result = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]
    )
    assert "segment" in result.stdout
    assert not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("features images --descriptor lbp -o kept", "kept/a.tif"),
        ("features images --descriptor lbp --format npy -o kept", "kept/a.npy"),
        *(
            (f"evaluate labels masks masks --plot kept/a.{kind}", f"kept/a.{kind}")
            for kind in ("png", "pdf", "svg")
        ),
    ],
)
def test_every_command_replaces_only_its_own_files(command, output, capsys):
    assert run(command) == run(command) == 0
    Path(output).write_text("somebody's work")
    assert run(command) == 1
    assert "torchtex did not write it" in capsys.readouterr().err
    assert Path(output).read_text() == "somebody's work"


def test_glcm_of_twelve_bits_uses_all_its_levels():
    Path("deep").mkdir()
    Image.fromarray(np.asarray(Image.open("images/a.tif")).astype(np.uint16) * 16).save("deep/a.tif")
    assert (
        run("features images --descriptor glcm -o eight")
        == run("features deep --descriptor glcm -o twelve")
        == 0
    )
    assert torch.equal(torchtex.read_image("twelve/a.tif"), torchtex.read_image("eight/a.tif"))


@pytest.mark.parametrize("kind", ["labels", "regions", "boundaries --labels"])
@pytest.mark.parametrize("ignore", ["255", "#FFFFFF"])
def test_scores_do_not_depend_on_how_a_grey_truth_was_saved(kind, ignore, capsys):
    truth = 85 * disc()
    truth[:30] = 255
    save("grey/a.png", truth)
    save("rgb/a.png", truth[..., None].expand(-1, -1, 3))
    assert run(f"evaluate {kind} masks grey --ignore 255") == 0
    expected = capsys.readouterr().out
    assert run(f"evaluate {kind} masks rgb --ignore {ignore}") == 0
    assert capsys.readouterr().out == expected


def test_named_classes_from_the_images_that_have_masks(capsys):
    save("images/no mask.png", grain(disc()))
    assert run(f"{FIT} model --subset --names one") == 1
    assert "--names must be a different one for each of 0, 85; got one" in capsys.readouterr().err
    assert run(f"{FIT} model --subset --names matrix disc") == 0
    assert run("segment new --model model -o out --overlays drawn") == 0
    assert "overlays are in drawn, with matrix in blue, disc in orange" in capsys.readouterr().out
    assert '"share disc"' in Path("out/areas.csv").read_text(encoding="utf-8")
