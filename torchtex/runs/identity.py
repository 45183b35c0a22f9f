"""A digest that changes with anything that could change a job's results."""

import hashlib
from collections.abc import Mapping
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._version import RESULTS_VERSION

_BOOKKEEPING = vars(nn.Module()).keys()


def identity_of(*values: object) -> str:
    text = _spelt([RESULTS_VERSION, *values])
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _is_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("torch", "torchtex", "abc", "typing")


def _code_and_globals(function: FunctionType, seen: set[FunctionType]) -> list[Any]:
    """With the settings and tensors that it names, and the functions of its own file that it calls."""
    seen.add(function)
    codes = [function.__code__]
    found: list[Any] = [function.__code__]
    for code in codes:  # which grows
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for value in map(function.__globals__.get, code.co_names):
            if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
                found += [] if value in seen else [_code_and_globals(value, seen), value.__defaults__]
            elif isinstance(value, (Number, str, tuple, list, dict, Tensor, np.ndarray)):
                found.append(value)
    return found


def _spelt(value: Any) -> str:
    """Text that changes with any weight or setting, as a module's `repr` need not, and with a user's code."""
    if isinstance(value, nn.Module):
        own = [kind for kind in type(value).__mro__[:-1] if not _is_library(kind)]
        methods = [item for kind in own for item in vars(kind).values() if isinstance(item, FunctionType)]
        code = [_code_and_globals(method, set()) for method in methods]
        settings = {
            name: item
            for name, item in vars(value).items()
            if name not in _BOOKKEEPING and (own or not name.startswith("_"))
        }
        return _spelt([type(value), code, settings, value._parameters, value._buffers, value._modules])
    if isinstance(value, FunctionType):  # a closure may hold anything, so it goes by its address too
        return _spelt(
            [_code_and_globals(value, set()), value.__defaults__, value.__closure__ and repr(value)]
        )
    if isinstance(value, CodeType):
        return _spelt([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, (Tensor, np.ndarray)):
        values = torch.as_tensor(value).detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{hashlib.sha256(values.data).hexdigest()}"
    if isinstance(value, Mapping):
        return _spelt(list(value.items()))
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, (list, tuple)) else repr(value)
