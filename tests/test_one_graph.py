"""From image to labels, a default model is one graph."""

import subprocess
import sys
from functools import cache

import pytest
import torch

import torchtex
from tests.scenes import disc, grain


@cache
def fitted(source):
    torch.manual_seed(0)
    if source == "masks":
        return torchtex.fit([grain(disc())], [7 * disc()]).eval()
    return torchtex.fit_samples([grain(torch.full((64, 64), label)) for label in (0, 1)]).eval()


each_source = pytest.mark.parametrize("source", ["masks", "samples"])


def batch():
    images = torch.stack([grain(disc(70, 90)), grain(1 - disc(70, 90))])
    images[0, 0, 5, 5], images[1, 0, -12:] = torch.nan, 0
    return images


def agree(labels, expected):
    return (torch.as_tensor(labels) == expected).float().mean() > 0.999


@each_source
def test_compiles_whole(source):
    model, images = fitted(source), batch()
    assert model.smoothing > 0
    assert agree(torch.compile(model, fullgraph=True, backend="aot_eager")(images), model(images))


def test_exports_to_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, images = fitted("samples"), batch()  # which has every part that one from masks has
    torch.onnx.export(model, (torch.rand_like(images),), dynamo=True, verbose=False).save(
        tmp_path / "model.onnx"
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert agree(session.run(None, {"batch": images.numpy()})[0], model(images))


def test_an_exported_program_loads_in_a_new_process(tmp_path):
    model, images = fitted("masks"), batch()
    torch.export.save(torch.export.export(model, (images,)), tmp_path / "model.pt2")
    torch.save(images, tmp_path / "images")
    script = (
        "import torch, torchtex\n"
        "torch.save(torch.export.load('model.pt2').module()(torch.load('images')), 'out')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert agree(torch.load(tmp_path / "out"), model(images))
