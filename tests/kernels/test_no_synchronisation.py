"""The texton pipeline never makes the host wait for a GPU. Fake CUDA tensors show this without one."""

import sys

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchtex
from tests.kernels.cases import CASES
from torchtex.features.descriptor import holds_values

triton = pytest.importorskip("triton")
KERNELS = {case.operator: case for case in CASES if case.has_triton}
COPIES = torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default


class Watch(TorchDispatchMode):
    """Refuses copies to and from the host, in the kernels' launchers too. Fake tensors refuse to be read."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        if operator in COPIES:
            devices = {leaf.device.type for leaf in tree_leaves([arguments, result]) if torch.is_tensor(leaf)}
            assert len(devices) == 1, f"{operator} waits for a copy"
        if operator in KERNELS:
            with self:
                assert KERNELS[operator].kernel("cuda")(*arguments, result) is not NotImplemented
        return result


@pytest.fixture
def on_fake_gpu(monkeypatch):
    """Runs a function on fake CUDA copies of modules and tensors, and returns the shape of its result."""

    def run(function, *arguments):
        monkeypatch.setattr(triton.KernelInterface, "__getitem__", lambda *_: lambda *_, **__: None)
        # Checks of values stand aside for fake tensors, but here they must do as they do for real ones.
        for name, module in list(sys.modules.items()):
            if name.startswith("torchtex.") and vars(module).get("holds_values") is holds_values:
                monkeypatch.setattr(module, "holds_values", lambda _: True)
        with FakeTensorMode():
            arguments = [faked(argument) for argument in arguments]
            with Watch():
                result = function(*arguments)
        assert result.is_cuda
        return result.shape

    return run


def faked(value):
    if torch.is_tensor(value):
        return torch.empty(value.shape, dtype=value.dtype, device="cuda")
    for module in value.modules():
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, faked(buffer))
    return value


@pytest.mark.parametrize("count", [1, 64])
def test_composed_operators(on_fake_gpu, count):
    def pipeline(batch, bank, centres, models):
        codes = torchtex.assign_textons(bank(batch), centres)
        return torchtex.window_distance(codes, models, 25).argmin(1)

    arguments = torch.empty(count, 1, 512, 512), torchtex.RingWedge(), torch.empty(64, 10), torch.empty(5, 64)
    assert on_fake_gpu(pipeline, *arguments) == (count, 512, 512)


@pytest.mark.parametrize("count", [1, 64])
def test_fitted_model_with_no_cut(on_fake_gpu, count):
    recipe = torchtex.Recipe("ring-wedge", "histogram", "nearest", textons=64)
    model = torchtex.fit_samples(list(torch.rand(5, 1, 32, 32)), recipe=recipe)
    labels = on_fake_gpu(lambda model, batch: model(batch), model, torch.empty(count, 1, 512, 512))
    assert labels == (count, 512, 512)


@pytest.mark.parametrize("wait", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero])
def test_waiting_is_noticed(on_fake_gpu, wait):
    with pytest.raises((AssertionError, RuntimeError), match=r"waits|_local_scalar_dense|nonzero"):
        on_fake_gpu(wait, torch.empty(1))
