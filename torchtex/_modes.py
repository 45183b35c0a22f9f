"""How PyTorch is running a call: plainly, for derivatives, or to trace or record it."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_differentiated(*tensors: Tensor) -> bool:
    """Whether derivatives may be asked for, now or of an exported graph. The fast kernels have none."""
    return (
        (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch.compiler.is_exporting()
    )


def is_traced(tensor: Tensor) -> bool:
    """Whether the tensor only stands for one, as while it is compiled, exported, faked or transformed."""
    return (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        or isinstance(tensor, torch._subclasses.FakeTensor)
        or tensor.is_meta
    )


def holds_values(tensor: Tensor) -> bool:
    """False while the tensor is traced, or a CUDA graph is captured: its values cannot be read then."""
    return not (is_traced(tensor) or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()))


def is_exporting_onnx() -> bool:
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()
