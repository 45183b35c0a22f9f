import json

import numpy as np
import pytest
from PIL import Image
from torch.testing import assert_close

from tests.boundaries.scenes import coloured_disc, disc
from torchtex import detect_boundaries, load_boundaries, read_image
from torchtex.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    pixels = (255 * coloured_disc()[0].clamp(0, 1)).byte().permute(1, 2, 0).numpy()
    Image.fromarray(pixels).save("in/disc.png")
    return tmp_path


def run(line):
    return main([*line.split(), "--device", "cpu"])


def test_evaluate_reads_the_maps(folder, capsys):
    (folder / "truth").mkdir()
    Image.fromarray(disc().byte().numpy()).save("truth/disc.png")
    assert run("boundaries in -o out") == 0
    assert_close(
        read_image("out/disc.png"), detect_boundaries(read_image("in/disc.png")[None]), rtol=0, atol=0.002
    )
    capsys.readouterr()
    assert main(["evaluate", "boundaries", "out", "truth", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ods"] > 0.8


def test_twelve_bits_in_sixteen_look_like_eight():
    grey = np.asarray(Image.open("in/disc.png"))[..., 0]
    Image.fromarray(grey).save("in/8.png")
    Image.fromarray(grey.astype(np.uint16) * 16).save("in/12.png")
    assert run("boundaries in -o out") == 0
    assert read_image("out/8.png").max() > 0.5
    assert (read_image("out/8.png") - read_image("out/12.png")).abs().mean() < 1e-3


def test_overlays_inside_the_input_are_not_inputs_next_time(folder):
    for _ in range(2):
        assert run("boundaries in -o in/maps --overlays in/drawn") == 0
    assert len(list(folder.rglob("*.png"))) == 3
    strongest = read_image("in/maps/disc.png").argmax()
    assert read_image("in/drawn/disc.png").flatten(1)[:, strongest].tolist() == pytest.approx(
        [1, 0.9, 0], abs=0.01
    )


def test_a_saved_model_acts_like_its_recipe(folder):
    load_boundaries("haddad-natural-E1").save("mine")
    assert run("boundaries in --model mine -o a") == run("boundaries in --recipe haddad-natural-E1 -o b") == 0
    assert (folder / "a/disc.png").read_bytes() == (folder / "b/disc.png").read_bytes()


def test_a_bad_image_is_named_and_the_rest_are_written(folder, capsys):
    (folder / "in/broken.png").write_text("no")
    assert run("boundaries in -o out") == 1
    assert "broken.png" in capsys.readouterr().err
    assert [path.name for path in (folder / "out").iterdir()] == ["disc.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o in", "would overwrite an input"),
        ("-o out --overlays in", "would overwrite an input"),
        ("-o out --overlays out", "must lie outside"),
        ("-o out/maps --overlays out", "must lie outside"),
        ("-o drawn", "torchtex did not write it"),
        ("-o out --recipe gpb", "got 'gpb'"),
    ],
)
def test_refusals_lose_nothing(folder, capsys, options, message):
    (folder / "drawn").mkdir()
    Image.new("L", (4, 4)).save("drawn/disc.png")
    before = {path: path.read_bytes() for path in folder.rglob("*.png")}
    assert run(f"boundaries in {options}") == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.rglob("*.png")} == before
