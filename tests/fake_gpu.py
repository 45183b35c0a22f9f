"""Runs code on fake CUDA tensors, to count its launches and refuse its waits without a GPU."""

import sys
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.kernels.cases import CASES
from torchtex import _graphs, _modes

triton = pytest.importorskip("triton")
aten = torch.ops.aten
KERNELS = {case.operator: case for case in CASES if case.has_triton}
REFERENCES = {case.operator: case.reference for case in CASES}
COPIES = aten._to_copy.default, aten.copy_.default


class Watch(TorchDispatchMode):
    """Refuses copies to and from the host, in the kernels' launchers too. Fake tensors refuse to be read."""

    def __init__(self):
        super().__init__()
        self.launches = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator is aten._convolution.default:  # PyTorch 2.11 cannot fake it without a driver
            operator, arguments = aten.convolution.default, arguments[:9]
        result = operator(*arguments, **options or {})
        tensors = [leaf for leaf in tree_leaves([arguments, result]) if torch.is_tensor(leaf)]
        if operator in COPIES:
            assert len({tensor.device.type for tensor in tensors}) == 1, f"{operator} waits for a copy"
        name = operator.overloadpacket.__name__
        if operator in KERNELS:
            plain = tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)
            with self:
                plain = tree_map_only(torch.Tensor, torch.Tensor.contiguous, plain)
                assert KERNELS[operator].kernel("cuda")(*plain, result) is not NotImplemented
        elif operator in REFERENCES:
            with self:
                REFERENCES[operator](*arguments)
        elif operator.namespace == "aten" and not (operator.is_view or "empty" in name or "view" in name):
            self.launches[name] += any(not tensor.is_cpu for tensor in tensors)
        return result


def on_fake_gpu(function, *arguments, device="cuda"):
    """`function` of fake CUDA copies of tensors, and of modules, which it spoils; and its launches.

    Autograd needs a real GPU for "cuda", so a backward pass is counted on the device "meta".
    """
    watch = Watch()

    def launcher(kernel, grid):
        return lambda *_, **__: watch.launches.update([kernel.fn.__name__])

    def kept_constant(make, like, *values):
        with _disable_current_modes():
            made = make(*values, torch.device("cpu"))
        return faked(made, device)

    # Much stands aside for fake tensors, but here it must do as it does for real ones.
    stand_ins = {_modes.holds_values: lambda _: True, _modes.is_traced: lambda _: False}
    stand_ins[_graphs.constant] = kept_constant
    with ExitStack() as stack:
        stack.enter_context(patch.object(triton.KernelInterface, "__getitem__", launcher))
        for case in KERNELS.values():
            case.kernel("cuda")
        for name, module in list(sys.modules.items()):
            for real, stand_in in stand_ins.items():
                if name.startswith("torchtex.") and vars(module).get(real.__name__) is real:
                    stack.enter_context(patch.object(module, real.__name__, stand_in))
        with FakeTensorMode():
            arguments = [faked(argument, device) for argument in arguments]
            with watch:
                return function(*arguments), +watch.launches


def faked(value, device):
    if torch.is_tensor(value):
        return torch.empty(value.shape, dtype=value.dtype, device=device)
    for module in value.modules():
        for tensors in module._buffers, module._parameters:
            tensors.update(
                {name: faked(tensor, device) for name, tensor in tensors.items() if tensor is not None}
            )
    return value
