"""Replayed calls give what plain ones give. Without a GPU, a stand-in graph repeats recorded operations."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from torchtex import _graphs
from torchtex._graphs import EAGER_CALLS, MOST_COUNTED, MOST_GRAPHS, constant, graphed, graphed_step


class Recording(TorchDispatchMode):
    """As a CUDA graph does, it changes nothing while it records, and replays on the very same memory."""

    def __init__(self):
        super().__init__()
        self.operations, self.before = [], []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "a capture must not wait"
        if operator._schema.is_mutable:
            self.before += [(t, t.clone()) for t in tree_leaves(arguments[0]) if torch.is_tensor(t)]
        result = operator(*arguments, **options or {})
        if not operator.is_view and operator.namespace != "profiler":
            self.operations.append(
                (operator, tree_map_only(torch.Tensor, torch.detach, arguments), options, result)
            )
        return result

    def __exit__(self, *error):
        super().__exit__(*error)
        for tensor, values in reversed(self.before):
            tensor.data.copy_(values)

    @torch.no_grad()
    def replay(self):
        for operator, arguments, options, result in self.operations:
            fresh = operator(*arguments, **options or {})
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if torch.is_tensor(old):
                    old.copy_(new)


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(_graphs, "_graphs", type(_graphs._graphs)())
    monkeypatch.setattr(_graphs, "_calls", type(_graphs._calls)())
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    monkeypatch.setattr(_graphs, "_has_graphs", lambda _: True)
    for name in "_side_stream", "_last_replay":
        monkeypatch.setattr(_graphs, name, Mock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Recording)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **_: graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return torch.device("cpu")


runs = []


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.offset = nn.Buffer(torch.tensor(2.0)), 1

    @graphed
    def forward(self, values, power=1):
        if not torch.compiler.is_compiling():
            runs.append(1)
        return values**power * self.gain + self.offset


def captured(device):
    module = Scale().to(device)
    for _ in range(EAGER_CALLS + 1):
        module(torch.zeros(3, device=device))
    runs.clear()
    return module


def test_repeated_calls_skip_python_and_keep_their_results(device):
    module = captured(device)
    results = [module(torch.full((3,), float(n), device=device)) for n in range(4)]
    assert not runs
    assert [result[0].item() for result in results] == [1, 3, 5, 7]


def test_changes_are_noticed(device):
    module, ones = captured(device), torch.ones(3, device=device)
    module.gain.fill_(3)
    assert module(ones)[0] == 4
    module.gain = torch.tensor(5.0, device=device)
    assert module(ones)[0] == 6
    module.offset = 2
    assert module(ones)[0] == 7
    assert module(2 * ones, power=2)[0] == 22
    assert module(ones[:2]).shape == (2,)
    assert module(ones.double()).dtype == torch.float64


def test_copies_are_independent(device):
    module, ones = captured(device), torch.ones(3, device=device)
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        twin.gain.fill_(9)
        assert [twin(ones)[0].item() for _ in range(5)] == [10] * 5
    assert module(ones)[0] == 3


def test_a_thousand_shapes_keep_few_graphs(device):
    module = Scale().to(device)
    for length in range(1, 1000):
        for _ in range(EAGER_CALLS + 1 if length < 3 * MOST_GRAPHS else 1):
            module(torch.zeros(length, device=device))
    assert (len(_graphs._graphs), len(_graphs._calls)) == (MOST_GRAPHS, MOST_COUNTED)


def test_threads_and_streams_get_their_own_results(device):
    module = captured(device)

    def work(n):
        with torch.cuda.stream(torch.cuda.Stream() if device.type == "cuda" else None):
            return module(torch.full((3,), float(n), device=device))[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [2 * n + 1 for n in range(200)]


def test_steps_aside_for_gradients_and_tracing(device):
    module, ones = captured(device), torch.ones(3, device=device)
    assert torch.autograd.grad(module(leaf := ones.clone().requires_grad_()).sum(), leaf)[0][0] == 2
    assert torch.compile(module, fullgraph=True, backend="eager")(ones)[0] == 3
    assert torch.export.export(module, (ones,)).module()(2 * ones)[0] == 5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_joins_the_users_own_capture(device):
    module, values, graph = captured(device), torch.zeros(3, device=device), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = module(values)
    values.fill_(4)
    graph.replay()
    assert result[0] == 9


def test_each_call_takes_one_step(device):
    def train(wrap):
        torch.manual_seed(0)
        model, calls = nn.Linear(2, 1).to(device), []
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)

        def step(inputs):
            calls.append(1)
            optimiser.zero_grad()
            loss = model(inputs).square().mean()
            loss.backward()
            optimiser.step()
            return loss.detach()

        step = wrap(step)
        return torch.stack([step(torch.randn(4, 2).to(device)) for _ in range(8)]), len(calls)

    (losses, calls), (expected, _) = train(lambda step: graphed_step(step, device)), train(lambda step: step)
    torch.testing.assert_close(losses, expected)
    assert calls == EAGER_CALLS + 1


def test_a_constant_is_made_once_and_never_from_a_fake():
    def make(length, device):
        return torch.arange(length, device=device)

    with torch._subclasses.FakeTensorMode():
        constant(make, torch.empty(1), 3)
    first = constant(make, torch.empty(1), 3)
    assert first.tolist() == [0, 1, 2]
    assert constant(make, torch.empty(1), 3) is first
