"""Every primitive leaves Python: through its reference to ONNX, and by name in a saved program."""

import subprocess
import sys
from importlib import import_module

import pytest
import torch

import torchtex
from tests.kernels.cases import CASES


class Call(torch.nn.Module):
    def __init__(self, function, rest):
        super().__init__()
        self.function, self.rest = function, rest

    def forward(self, first):
        return self.function(first, *self.rest)


def through_onnx(module, batch):
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    # Traced on other values, so that a graph with the result built in fails.
    return torch.onnx.export(module.eval(), (torch.zeros_like(batch),), dynamo=True, verbose=False)(batch)[0]


# Tables of regions are NumPy's, and so are part of no graph.
@pytest.mark.parametrize("case", {c.name: c for c in CASES if "region" not in c.name}.values(), ids=str)
def test_primitive_exports_to_onnx(case):
    first, *rest = case.arguments("cpu")
    module = Call(getattr(import_module(case.reference.__module__), case.name), rest)
    torch.testing.assert_close(
        through_onnx(module, first), module(first), rtol=1e-4, atol=1e-4, equal_nan=True
    )


@pytest.mark.parametrize("name", ["lbp", "glcm", "mr8", "laws"])
def test_descriptor_exports_to_onnx(name):
    module, batch = torchtex.make_descriptor(name), torch.rand(2, 1, 19, 22)
    torch.testing.assert_close(through_onnx(module, batch), module(batch), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "imports", ["torch, torchtex", "torchtex, torch", "torch._export.serde.serialize, torchtex"]
)
def test_saved_program_loads_in_a_new_process(tmp_path, imports):
    module, batch = torchtex.LBP(), torch.rand(1, 1, 9, 8)
    torch.export.save(torch.export.export(module, (batch,)), tmp_path / "program.pt2")
    torch.save((batch, module(batch)), tmp_path / "expected.pt")
    script = f"""
import {imports}
batch, codes = torch.load("expected.pt")
assert torch.export.load("program.pt2").module()(batch).equal(codes)
assert torch.ops.torchtex.alpha_expansion and torch.ops.torchtex.window_score
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
