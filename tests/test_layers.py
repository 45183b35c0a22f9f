"""One table of layers through one set of checks. To add a layer, add a row to `LAYERS`."""

import copy
import io
import operator
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.data import DataLoader

import torchtex
from tests.networks import BANKS


@dataclass
class Layer:
    """`make()` builds a module that takes one float batch of `channels` channels.

    `differentiable` is towards that batch. `transform` means that it takes a lone image too.
    """

    name: str
    make: Callable[[], torch.nn.Module]
    channels: int = 2
    differentiable: bool = True
    transform: bool = True
    inductor: bool = False  # with symbolic shapes too: slow, so for a few rows only

    def __str__(self):
        return self.name

    def build(self, device="cpu"):
        torch.manual_seed(1)
        return self.make().to(device)

    def batch(self, device="cpu", count=2, height=13, width=18):
        generator = torch.Generator().manual_seed(2)
        return torch.rand(count, self.channels, height, width, generator=generator).to(device)


def descriptor(name, arguments=None, **traits):
    arguments = arguments or {}
    label = f"learnable-{name}" if arguments.get("learnable") else name
    return Layer(label, partial(torchtex.make_descriptor, {"name": name, **arguments}), **traits)


def fitted(name, make):
    return Layer(name, make, differentiable=False, transform=False)


LAYERS = [
    descriptor("ring-wedge"),
    descriptor("ring-wedge", {"size": 5, "learnable": True}),
    descriptor("sorted-ring-wedge", {"wedges": 4}, inductor=True),
    descriptor("gabor", {"frequencies": [0.25], "orientations": 2}),
    descriptor("gabor", {"frequencies": [0.25], "orientations": 2, "learnable": True}),
    descriptor("even-gabor", {"frequencies": [0.3, 0.2], "gain": 4}),
    descriptor("mr8", {"size": 11}),
    descriptor("berkeley", {"orientations": 2}),
    descriptor("laws", {"size": 3, "window": 4}),
    descriptor("laws", {"size": 3, "window": 4, "learnable": True}),
    descriptor("lbp", channels=3, differentiable=False),
    descriptor("glcm", {"window": 5, "levels": 8}, differentiable=False, inductor=True),
    descriptor("patches", {"size": 3}),
    descriptor("cielab", channels=3),
    Layer("half-disc", partial(torchtex.HalfDiscGradient, 8, [2, 3], 4), differentiable=False),
    descriptor("blobworld", {"sigmas": [0.5, 1]}),
    descriptor("gradients", {"sigmas": [1], "window": 5}),
    descriptor("lindeberg-scale", {"sigmas": [1, 2]}, differentiable=False),
    descriptor("polarity-scale", {"sigmas": [0.5, 1]}, differentiable=False),
    descriptor("joined", {"parts": ["cielab", {"name": "ring-wedge", "size": 7}]}, channels=3),
    Layer("texton-histogram", partial(torchtex.TextonHistogram, 6, 4), channels=1),
    Layer("soft-textons", lambda: torchtex.SoftTextons(torch.rand(5, 2), 0.1), transform=False),
    Layer("pca", lambda: torchtex.PCA(1, 2).fit(torch.rand(9, 2)), transform=False),
    fitted("dictionary", lambda: torchtex.TextonDictionary(5, 2).fit(torch.rand(1, 2, 9, 9))),
    fitted("mixture", lambda: torchtex.GaussianMixture(2, 2).fit(torch.rand(99, 2))),
]
# A descriptor with no row of its own is checked with its default arguments.
LAYERS += [descriptor(name) for name in BANKS if name not in map(str, LAYERS)]


def each(condition=lambda layer: True):
    return pytest.mark.parametrize("layer", [layer for layer in LAYERS if condition(layer)], ids=str)


def assert_same(actual, expected):
    """To float32 rounding, which TF32 or half precision would far exceed."""
    assert_close(actual, expected, rtol=1e-5, atol=2e-5 * expected.abs().max().item())


@each()
def test_state_dict_restores_a_spoilt_module(layer):
    module, other, file = layer.build(), layer.build(), io.BytesIO()
    for tensor in other.state_dict().values():
        tensor.zero_()
    torch.save(module.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(other(layer.batch()), module(layer.batch()))


@each()
def test_copies_and_pickles(layer):
    module = layer.build()
    expected = module(layer.batch())
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert torch.equal(twin(layer.batch()), expected)


@each()
def test_double_on_the_cpu_agrees_with_float_on_the_device(layer, device):
    result = layer.build(device)(layer.batch(device))
    exact = layer.build().double()(layer.batch().double())
    assert result.device.type == device.type
    assert exact.dtype in (torch.float64, torch.int64)
    assert_same(result.cpu(), exact.to(result.dtype))


@each()
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(layer, device, dtype):
    module, batch = layer.build(device).to(dtype), layer.batch(device).to(dtype)
    result = module(batch).double()
    expected = module.float()(batch.float()).double()
    assert_close(result, expected, rtol=0, atol=0.02 * expected.abs().max().item())


@each()
@pytest.mark.parametrize("gradients", [False, True])
def test_autocast_keeps_the_type_and_the_values(layer, device, gradients):
    module, batch = layer.build(device), layer.batch(device)
    expected = module(batch)
    with torch.autocast(device.type, torch.bfloat16):
        result = module(batch.requires_grad_(gradients))
    if device.type == "cuda" and not (gradients and layer.differentiable):  # filters may then use float16
        assert_close(result, expected, rtol=0, atol=2e-3 * expected.abs().max().item())
    else:
        assert_same(result, expected)


@each()
def test_memory_layout_changes_nothing_and_the_input_is_untouched(layer, device):
    module, batch = layer.build(device), layer.batch(device)
    expected = module(batch)
    module.to(memory_format=torch.channels_last)
    spaced = batch.repeat_interleave(2, dim=3)[..., ::2]
    for same in batch.contiguous(memory_format=torch.channels_last), batch.mT.contiguous().mT, spaced:
        assert_same(module(same), expected)
    assert torch.equal(batch, layer.batch(device))


@each()
def test_batches_of_any_size(layer, device):
    module, batch = layer.build(device), layer.batch(device)
    together = module(batch)
    assert_same(module(batch[1:]), together[1:])
    assert module(batch[:0]).shape == (0, *together.shape[1:])
    assert module(batch[..., :1, :1]).shape[:2] == together[..., :1, :1].shape[:2]
    assert module(batch[..., :2, :1]).isfinite().all()


@each()
def test_runs_on_fake_cuda_tensors(layer):
    module = layer.build()
    shape = module(layer.batch()).shape
    with FakeTensorMode(), torch.no_grad():
        tensors = {**dict(module.named_buffers()), **dict(module.named_parameters())}
        fakes = {name: torch.empty(t.shape, dtype=t.dtype, device="cuda") for name, t in tensors.items()}
        batch = torch.empty(2, layer.channels, 13, 18, device="cuda")
        result = torch.func.functional_call(module, fakes, batch)
    assert (result.device.type, result.shape) == ("cuda", shape)


@each()
def test_compiles_to_one_graph(layer, device):
    torch.compiler.reset()
    module, batch = layer.build(device), layer.batch(device)
    compiled = torch.compile(module, fullgraph=True, backend="inductor" if layer.inductor else "aot_eager")
    assert_same(compiled(batch), module(batch))
    if layer.inductor:
        batch = layer.batch(device, 3, 20, 31)
        assert_same(
            torch.compile(module, fullgraph=True, backend="eager", dynamic=True)(batch), module(batch)
        )


@each(lambda layer: layer.differentiable)
def test_compiled_gradients(layer):
    torch.compiler.reset()
    module, batch = layer.build(), layer.batch().requires_grad_()
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    assert_same(*(torch.autograd.grad(run(batch).square().sum(), batch)[0] for run in (compiled, module)))


@each()
def test_exports(layer):
    module = layer.build()
    sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(module, (layer.batch(),), dynamic_shapes=[sizes])
    batch = layer.batch("cpu", 3, 70, 41)
    assert_same(program.module()(batch), module(batch))


@each(lambda layer: layer.inductor)
def test_exports_at_a_fixed_size(layer):
    module, batch = layer.build(), layer.batch()
    assert_same(torch.export.export(module, (batch,)).module()(batch), module(batch))


@each(lambda layer: layer.differentiable)
def test_gradcheck(layer, device):
    module, batch = layer.build(device).double(), layer.batch(device, 1, 6, 7).double().requires_grad_()
    parameters = dict(module.named_parameters())

    def run(batch, *values):
        return torch.func.functional_call(module, dict(zip(parameters, values, strict=True)), batch)

    assert torch.autograd.gradcheck(run, (batch, *parameters.values()), fast_mode=True, nondet_tol=1e-9)


@each(lambda layer: layer.differentiable)
def test_gradients_of_a_flat_image_are_finite(layer):
    batch = torch.zeros_like(layer.batch(), requires_grad=True)
    layer.build()(batch).sum().backward()
    assert batch.grad.isfinite().all()


@each(lambda layer: not layer.differentiable)
def test_hard_layers_say_that_they_have_no_gradient(layer):
    result = layer.build()(layer.batch().requires_grad_())
    with pytest.raises(RuntimeError, match="does not require grad"):
        result.sum().backward()


@each(lambda layer: layer.differentiable)
def test_function_transforms(layer):
    module, batch = layer.build().double(), layer.batch().double()
    tangent, weights = torch.randn_like(batch), torch.randn_like(module(batch))

    def loss(batch):
        return (module(batch) * weights).sum()

    slope = (loss(batch + 1e-7 * tangent) - loss(batch - 1e-7 * tangent)) / 2e-7
    assert_close((torch.func.grad(loss)(batch) * tangent).sum(), slope, rtol=1e-4, atol=0)
    assert_close(torch.func.jvp(loss, (batch,), (tangent,))[1], slope, rtol=1e-4, atol=0)
    with torch.autograd.forward_ad.dual_level():
        dual = loss(torch.autograd.forward_ad.make_dual(batch, tangent))
        assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, slope, rtol=1e-4, atol=0)


@each()
def test_vmap(layer):
    module, batch = layer.build(), layer.batch()
    assert_same(torch.func.vmap(module)(batch[:, None])[:, 0], module(batch))


@each(lambda layer: layer.transform)
def test_follows_torchvision_transforms(layer):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    pixels = (layer.batch()[0] * 255).byte()
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), layer.build()])
    assert_same(steps(pixels.permute(1, 2, 0).numpy()), layer.build()(pixels[None] * (1 / 255))[0])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_runs_in_data_loader_workers(start):
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"no {start} here")
    jobs = [partial(layer.build().requires_grad_(False), layer.batch("cpu", 1, 130, 140)) for layer in LAYERS]
    expected = [job() for job in jobs]  # and the parent's threads have run before the fork
    options = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
    results = DataLoader(jobs, batch_size=None, collate_fn=operator.call, **options)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_descriptors_import_only_what_they_use():
    script = """
import sys, torch, torchtex
descriptors = dict(torchtex.DESCRIPTORS)
assert not {"numba", "matplotlib", "timm"} & set(sys.modules)
del descriptors["pretrained"]
for make in descriptors.values():
    make()(torch.rand(1, 3, 8, 8))
assert "maxflow" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
