import os
import pickle
import re
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import torchtex
from tests.scenes import disc, grain, right
from torchtex.files.models import write_model


@pytest.fixture(scope="module")
def model():
    return torchtex.fit([grain(disc(40, 40))], [85 * disc(40, 40)], recipe="haddad-brodatz-L4")


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


CUSTOM = torchtex.Recipe({"name": "gabor", "frequencies": [0.2]}, "mixture", window=9)


@pytest.mark.parametrize("recipe", ["default", "haddad-brodatz-L2", "haddad-brodatz-L4", CUSTOM], ids=str)
def test_a_model_opens_whole(recipe, device, tmp_path):
    model = torchtex.fit([grain(disc()).to(device)], [85 * disc()], recipe=recipe)
    model.save(str(tmp_path / "new folder" / "é.model"))
    opened, batch = torchtex.load(tmp_path / "new folder" / "é.model"), grain(disc())[None].to(device)
    assert (opened.recipe, opened.smoothing) == (model.recipe, model.smoothing)
    assert torch.equal(opened.to(device).costs(batch), model.costs(batch))
    assert torch.equal(opened(batch), model(batch))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is damaged"),
        (lambda data: data[:-10], "is damaged"),
        (lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:], "do not match their checksum"),
        (lambda data: data.replace(b'window\\": 25', b'window\\": 15'), "do not match their checksum"),
        (lambda data: pickle.dumps(os.getcwd), "is damaged or is not a model file"),
    ],
)
def test_a_damaged_file_is_named(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{message}"):
        torchtex.load(path)


def test_newer_and_foreign_files(path):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    other = path.with_name("other")
    save_file(load_file(path), other, {**metadata, "format_version": "99"})
    with pytest.raises(ValueError, match=r"other has format version 99.*needs a newer torchtex"):
        torchtex.load(other)
    save_file({"weight": torch.ones(1)}, other)
    with pytest.raises(ValueError, match="other is not a torchtex model"):
        torchtex.load(other)
    write_model(other, {"recipe": {"score": "magic"}, "channels": 1, "classes": 2}, {})
    with pytest.raises(ValueError, match=r"other holds a model that this torchtex cannot build.*'magic'"):
        torchtex.load(other)
    with pytest.raises(FileNotFoundError, match="missing"):
        torchtex.load(path.with_name("missing"))


def test_a_failed_save_leaves_the_old_model_whole(model, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*model\.safetensors"):
        torchtex.Segmenter(model.recipe, 1, 3).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("released/*.safetensors")), ids=lambda p: p.stem
)
def test_released_models_give_the_labels_that_they_gave(path):
    """Each was fitted to `grain(disc())`. Breaking one takes a new format version and a migration."""
    expected = torchtex.read_mask(path.with_suffix(".png"))
    assert right(torchtex.load(path), torchtex.read_image(path.with_name("image.png")), expected) > 0.999


def test_names_and_palette_come_with_format_two_and_default_before_it():
    old, new = (
        torchtex.load(Path(__file__).parent / f"released/{name}.safetensors")
        for name in ("v1-default", "v2-named")
    )
    assert (new.class_names, new.palette) == (["across", "down"], [0xC80000, 0x0000C8])
    assert (old.class_names, old.palette) == ([*map(str, old.values.tolist())], None)
