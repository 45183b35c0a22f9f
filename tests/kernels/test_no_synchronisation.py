"""Calls never make the host wait for a GPU, and launch few kernels. Fake tensors show this without one."""

import pytest
import torch

import torchtex
from tests.fake_gpu import on_fake_gpu


def called(module, *shape):
    return on_fake_gpu(lambda module, batch: module(batch), module, torch.empty(shape, device="meta"))


@pytest.mark.parametrize("count", [1, 64])
def test_composed_operators(count):
    def pipeline(batch, bank, centres, models):
        codes = torchtex.assign_textons(bank(batch), centres)
        return torchtex.window_distance(codes, models, 25).argmin(1)

    arguments = torch.empty(count, 1, 512, 512), torchtex.RingWedge(), torch.empty(64, 10), torch.empty(5, 64)
    assert on_fake_gpu(pipeline, *arguments)[0].shape == (count, 512, 512)


@pytest.mark.parametrize("count", [1, 64])
def test_fitted_model_with_no_cut(count):
    recipe = torchtex.Recipe("ring-wedge", "histogram", "nearest", textons=64)
    model = torchtex.fit_samples(list(torch.rand(5, 1, 32, 32)), recipe=recipe)
    model.scale = None  # its check may wait once, after the work is queued
    assert called(model, count, 1, 512, 512)[0].shape == (count, 512, 512)


@pytest.mark.parametrize(("count", "launches"), [(1, 490), (64, 800)])
@pytest.mark.parametrize("source", ["masks", "samples"])
def test_the_default_from_image_to_labels(source, count, launches):
    images = list(torch.rand(5, 1, 32, 32))
    masks = [torch.full((32, 32), label) for label in range(5)]
    model = torchtex.fit(images, masks) if source == "masks" else torchtex.fit_samples(images, smoothing=6)
    model.scale = None
    assert called(model, count, 1, 512, 512)[1].total() <= launches


@pytest.mark.parametrize(
    ("name", "launches"),
    [("ring-wedge", 10), ("berkeley", 20), ("gabor", 25), ("mr8", 36), ("even-gabor", 80), ("laws", 3)],
)
@pytest.mark.parametrize("shape", [(1, 1, 512, 512), (16, 1, 512, 512), (1, 1, 2000, 2000)])
def test_banks(name, launches, shape):
    assert called(torchtex.make_descriptor(name), *shape)[1].total() <= launches


@pytest.mark.parametrize(("sigma", "launches"), [(2, {"_both_ways": 1}), (20, {"_down": 2})])
def test_blur(sigma, launches):
    assert (
        on_fake_gpu(lambda batch: torchtex.gaussian_blur(batch, sigma), torch.empty(2, 9, 99, 99))[1]
        == launches
    )


def test_small_kernels_take_the_tensor_cores_under_autocast():
    torch.set_autocast_enabled("cuda", True)  # the context manager does nothing without a GPU
    try:
        small, large = (called(bank, 16, 1, 512, 512) for bank in (torchtex.RingWedge(), torchtex.MR8()))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert small[0].dtype == torch.float32
    assert "fft_fft2" not in small[1]
    assert "fft_fft2" in large[1]


def test_a_mixture_scores_a_large_batch_at_once():
    assert called(torchtex.GaussianMixture(8, 16), 64, 16, 512, 512)[1]["_score"] == 1


@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize(("recipe", "launches"), [("default", 330), ("haddad-natural-E5", 220)])
def test_boundaries(recipe, launches, count):
    assert called(torchtex.load_boundaries(recipe), count, 3, 321, 481)[1].total() <= launches


def test_soft_histograms_train_in_one_piece():
    def step(layer, batch):
        torch.autograd.grad(layer.requires_grad_()(batch).sum(), list(layer.parameters()))

    _, launches = on_fake_gpu(step, torchtex.TextonHistogram(), torch.empty(32, 1, 224, 224), device="meta")
    assert (launches["_share"], launches["_multiply"]) == (2, 1)
    assert launches.total() <= 100


@pytest.mark.parametrize("wait", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero])
def test_waiting_is_noticed(wait):
    with pytest.raises((AssertionError, RuntimeError), match=r"waits|_local_scalar_dense|nonzero"):
        on_fake_gpu(wait, torch.empty(1))
