"""Joins a primitive's reference and kernels into one PyTorch operator."""

import warnings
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
from torchtex._precision import without_autocast

Function = TypeVar("Function", bound=Callable[..., Tensor])

# Not `custom_op`: its first call imports the compiler, which takes a second.
_library = torch.library.Library("torchtex", "FRAGMENT")


def primitive(name: str, reference: Function, empty_result: Callable[..., Tensor]) -> Function:
    """Register `torch.ops.torchtex.<name>` with the signature of `reference`. It has no gradient.

    The kernels are the functions called `name`, if any, in `cpu.py` and `cuda.py` of the reference's folder.
    They take the operator's arguments, then fill a last one, made by `empty_result(*arguments)`.
    A kernel that returns `NotImplemented` hands the call to the reference, as does an export to ONNX.
    """

    @cache
    def load(backend: str) -> Callable[..., Any] | None:
        return getattr(import_module(f"{reference.__module__}.{backend}"), name, None)

    def run_reference(*arguments: Any) -> Tensor:
        with without_autocast(arguments[0]):
            return reference(*arguments).contiguous()

    def run_kernel(backend: str, *arguments: Any) -> Tensor:
        result = on_huge_pages(empty_result(*arguments))
        plain = [_plain(a) if isinstance(a, Tensor) else a for a in arguments]
        if result.numel() and ((kernel := load(backend)) is None or kernel(*plain, result) is NotImplemented):
            return run_reference(*plain)
        return result

    def run_cuda(*arguments: Any) -> Tensor:
        if not triton_works(arguments[0].device):
            return run_reference(*arguments)
        from triton import OutOfResources

        try:
            # Triton launches on the current device.
            with torch.cuda.device(arguments[0].device):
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


@cache
def triton_works(device: torch.device) -> bool:
    """Whether our Triton kernels can run on this GPU. If they cannot, it says why, once."""
    try:
        if torch.version.hip:
            raise RuntimeError("they are written for NVIDIA's GPUs, and this PyTorch is built for ROCm")
        import_module("torchtex._kernels.cuda").launch_trial(device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # no C compiler, no Python headers, too old a GPU: each raises its own kind
        reason = str(error).strip().partition("\n")[0]
        warnings.warn(f"torchtex runs more slowly, without its Triton kernels: {reason}", stacklevel=1)
        return False
    return True


def _plain(tensor: Tensor) -> Tensor:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous()
