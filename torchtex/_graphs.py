"""Replaying small calls as CUDA graphs. Their kernels take longer to launch than to run."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from torchtex._modes import holds_values, is_differentiated, is_traced

Function = TypeVar("Function", bound=Callable[..., Any])

LARGEST_CALL = 1 << 20  # input values. Larger calls keep a GPU busy, and a graph would hoard their memory
EAGER_CALLS = 2  # they compile the kernels, and spare a shape that never returns the cost of a capture
MOST_GRAPHS = 8
MOST_COUNTED = 64  # kinds of call that are remembered without a graph
MOST_CONSTANTS = 1024

_MODULE_INTERNALS = set(vars(nn.Module())) - {"training", "_parameters", "_buffers", "_modules"}

_lock = threading.RLock()
_calls: OrderedDict[Hashable, float] = OrderedDict()
_graphs: OrderedDict[Hashable, "_Graph"] = OrderedDict()
_constants: dict[Hashable, Tensor] = {}
_nested = ContextVar("nested", default=False)


def graphed(function: Function) -> Function:
    """Replay repeated small CUDA calls of a function or a module's method as a graph. Others just run.

    It must be pure and never wait for the device. Its arguments are modules, plain values and tensors, which
    may be in lists; it returns tensors. A change to a module's buffers or attributes makes a new graph.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or _nested.get():
            return function(*arguments, **options)
        key = _kind_of_call(function, (arguments, options))
        if key is None:
            return function(*arguments, **options)
        with _as_outermost():
            with _lock:
                if graph := _graph_for(key, function, arguments, options):
                    return graph.replay(_tensors((arguments, options)))
            return function(*arguments, **options)

    return cast(Function, call)


def graphed_step(
    step: Function, device: torch.device, generators: Sequence[torch.Generator] = ()
) -> Function:
    """`step`, such as one of an optimiser, replayed as a graph on CUDA. Each call takes exactly one step.

    Its arguments are tensors whose shapes never change. Whatever else it reads must change only in place, so
    the optimiser needs `capturable=True`, and a tensor for a rate that varies. Name the `generators` that it
    draws from. It must never wait for the device.
    """
    if not _has_graphs(device):
        return step
    calls, graph = 0, None

    def call(*tensors: Tensor) -> Any:
        nonlocal calls, graph
        calls += 1
        if torch.cuda.is_current_stream_capturing():
            return step(*tensors)
        with _lock, _as_outermost():
            if calls <= EAGER_CALLS:
                with _on_side_stream(device):
                    return step(*tensors)
            graph = graph or _Graph(step, tensors, {}, device, generators)
            return graph.replay(tensors)

    return cast(Function, call)


def constant(make: Callable[..., Tensor], like: Tensor, *arguments: Hashable) -> Tensor:
    """`make(*arguments, device)` for the device of `like`, made once. Never change it in place.

    None is ever dropped, since a graph may hold its address. Past `MOST_CONSTANTS`, none is added.
    """
    if is_traced(like):
        return make(*arguments, like.device)
    key = make, like.device, arguments
    if key not in _constants:
        if not holds_values(like) or len(_constants) >= MOST_CONSTANTS:
            return make(*arguments, like.device)
        with torch.inference_mode(False):  # a later call may want gradients
            _constants.setdefault(key, make(*arguments, torch.device("cpu")).to(like.device))
    return _constants[key]


class _Graph:
    """One captured call, with the buffers that it reads and writes."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        options: dict[str, Any],
        device: torch.device,
        generators: Sequence[torch.Generator] = (),
    ) -> None:
        arguments, options = tree_map_only(Tensor, Tensor.clone, (arguments, options))
        self.inputs, self.device, self.graph = _tensors((arguments, options)), device, torch.cuda.CUDAGraph()
        for generator in generators:
            self.graph.register_generator_state(generator)
        # Autocast's cached copies of weights would be freed while the graph still reads them.
        uncached = torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False)
        capture = torch.cuda.graph(self.graph, stream=_side_stream(device), capture_error_mode="thread_local")
        with _on_side_stream(device), uncached, capture:
            self.outputs = tree_map_only(Tensor, Tensor.detach, function(*arguments, **options))

    def replay(self, tensors: Sequence[Tensor]) -> Any:
        stream, finished = torch.cuda.current_stream(self.device), _last_replay(self.device)
        stream.wait_event(finished)  # another stream may be using these buffers, or cuBLAS's shared workspace
        for buffer, tensor in zip(self.inputs, tensors, strict=True):
            buffer.copy_(tensor)
        self.graph.replay()
        results = tree_map_only(Tensor, Tensor.clone, self.outputs)
        finished.record(stream)
        return results


def _graph_for(
    key: Hashable, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> _Graph | None:
    """The graph for this kind of call, once it has come often enough."""
    if key not in _graphs:
        _calls[key] = _calls.pop(key, 0) + 1
        if len(_calls) > MOST_COUNTED:
            _calls.popitem(last=False)
        if _calls[key] <= EAGER_CALLS:
            return None
        device = _tensors((arguments, options))[0].device
        with _on_side_stream(device):  # libraries set up a workspace for each stream
            function(*arguments, **options)
        try:
            _graphs[key] = _Graph(function, arguments, options, device)
        except RuntimeError:  # such as too little memory for a second copy of its buffers
            _calls[key] = -float("inf")
            return None
        del _calls[key]
        if len(_graphs) > MOST_GRAPHS:
            _graphs.popitem(last=False)
    _graphs.move_to_end(key)
    return _graphs[key]


def _kind_of_call(function: Callable[..., Any], arguments: Any) -> Hashable | None:
    """All that a graph of this call would depend on, or None where there must be no graph."""
    tensors = _tensors(arguments)
    if not tensors or not _has_graphs(tensors[0].device) or not holds_values(tensors[0]):
        return None
    if any(tensor.device != tensors[0].device for tensor in tensors) or torch._C._len_torch_dispatch_stack():
        return None
    if not 0 < sum(tensor.numel() for tensor in tensors) <= LARGEST_CALL:
        return None
    leaves, layout = tree_flatten(arguments)
    owners = [leaf for leaf in leaves if isinstance(leaf, nn.Module)]
    parts = [part for owner in owners for part in owner.modules() if part is not owner]
    if any(part._forward_hooks or part._forward_pre_hooks for part in parts):
        return None
    if is_differentiated(*tensors, *(parameter for owner in owners for parameter in owner.parameters())):
        return None
    settings = (
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
        torch.backends.cuda.matmul.fp32_precision,
    )
    values = [(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else _identity(leaf) for leaf in leaves]
    return function, tensors[0].device, settings, str(layout), *values


def _identity(value: Any) -> Hashable:
    """A graph reads a module's tensors where they lie, and has its other values built in."""
    if isinstance(value, Tensor):
        return value.data_ptr(), value.shape, value.stride(), value.dtype
    if isinstance(value, nn.Module):
        return id(type(value)), _identity(
            {k: v for k, v in vars(value).items() if k not in _MODULE_INTERNALS}
        )
    if isinstance(value, dict):
        return *value, *map(_identity, value.values())
    if isinstance(value, (list, tuple)):
        return tuple(map(_identity, value))
    return value if isinstance(value, (int, float, str)) else repr(value)


def _tensors(arguments: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]


def _has_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


@contextmanager
def _as_outermost() -> Iterator[None]:
    """Calls within become part of this one's graph, and get none of their own."""
    token = _nested.set(True)
    try:
        yield
    finally:
        _nested.reset(token)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured. Work stays in order with the caller's and with every replay."""
    current, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(current)
    side.wait_event(_last_replay(device))
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        current.wait_stream(side)
        _last_replay(device).record(current)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@cache
def _last_replay(device: torch.device) -> torch.cuda.Event:
    return torch.cuda.Event()
