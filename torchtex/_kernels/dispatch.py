"""Joins a primitive's reference and kernels into one PyTorch operator."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._modes import is_exporting_onnx

Function = TypeVar("Function", bound=Callable[..., Tensor])

# Not `custom_op`: its first call imports the compiler, which takes a second.
_library = torch.library.Library("torchtex", "FRAGMENT")


def primitive(name: str, reference: Function, empty_result: Callable[..., Tensor]) -> Function:
    """Register `torch.ops.torchtex.<name>` with the signature of `reference`. It has no gradient.

    The kernels are the functions called `name` in `cpu.py` and `cuda.py`, in the reference's folder.
    They take the operator's arguments, then fill a last one, made by `empty_result(*arguments)`.
    A kernel that returns `NotImplemented` hands the call to the reference, as does an export to ONNX.
    """

    @cache
    def load(backend: str) -> Callable[..., Any]:
        return getattr(import_module(f"{reference.__module__}.{backend}"), name)

    def run_reference(*arguments: Any) -> Tensor:
        with torch.autocast(arguments[0].device.type, enabled=False):
            return reference(*arguments).contiguous()

    def run_kernel(backend: str, *arguments: Any) -> Tensor:
        result = on_huge_pages(empty_result(*arguments))
        plain = [_plain(a) if isinstance(a, Tensor) else a for a in arguments]
        if result.numel() and load(backend)(*plain, result) is NotImplemented:
            return run_reference(*plain)
        return result

    def run_cuda(*arguments: Any) -> Tensor:
        from triton import OutOfResources

        try:
            with torch.cuda.device(arguments[0].device):  # Triton launches on the current device
                return run_kernel("cuda", *arguments)
        except OutOfResources:  # the largest cases need more shared memory than small GPUs have
            return run_reference(*arguments)

    _library.define(name + torch.library.infer_schema(reference, mutates_args=()))
    _library.impl(name, run_reference, "CompositeExplicitAutograd")
    folder = Path(getfile(reference)).parent
    if (folder / "cpu.py").exists():
        _library.impl(name, lambda *arguments: run_kernel("cpu", *arguments), "CPU")
    if (folder / "cuda.py").exists() and find_spec("triton"):
        _library.impl(name, run_cuda, "CUDA")
    torch.library.register_fake(f"torchtex::{name}", empty_result, lib=_library)
    operator = getattr(torch.ops.torchtex, name).default

    def call(*arguments: Any) -> Tensor:
        return reference(*arguments) if is_exporting_onnx() else operator(*arguments)

    return cast(Function, call)


def _plain(tensor: Tensor) -> Tensor:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous()
