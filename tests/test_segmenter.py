import copy
import pickle
from functools import cache

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import torchtex
from tests.scenes import disc, grain, mosaic, right
from torchtex.costs import scorer

RECIPES = ["default", *(f"haddad-brodatz-L{number}" for number in (1, 2, 3, 4, 25))]
each_recipe = pytest.mark.parametrize("recipe", RECIPES)
each_score = pytest.mark.parametrize("recipe", ["default", "haddad-brodatz-L4", "haddad-brodatz-L25"])


@cache
def fitted(recipe):
    torch.manual_seed(0)
    return torchtex.fit([grain(disc())], [disc()], recipe=recipe)


def moved(recipe, device):
    return copy.deepcopy(fitted(recipe)).to(device)


@each_recipe
def test_fits_samples_on_the_device(recipe, device):
    image, truth, samples = mosaic()
    model = torchtex.fit_samples([sample.to(device) for sample in samples], recipe=recipe)
    assert right(model, image.to(device), truth) > 0.7


@each_recipe
def test_fits_masks_and_agrees_between_devices(recipe, device):
    batch = grain(disc(90, 131))[None]
    labels = moved(recipe, device)(batch.to(device))
    assert (labels.dtype, labels.device.type) == (torch.int64, device.type)
    assert (labels.cpu() == disc(90, 131)).float().mean() > 0.9
    assert (labels.cpu() == fitted(recipe)(batch)).float().mean() > 0.999


@pytest.mark.parametrize("score", ["context", "histogram", "mixture"])
@pytest.mark.parametrize("descriptor", [{"name": "lbp", "method": "default", "points": 4}, "gradients", None])
def test_any_descriptor_goes_with_any_score(descriptor, score):
    def scene(mask):
        return (grain(mask) - 0.5) * (1 + mask) + 0.5

    recipe = torchtex.Recipe(descriptor, score, window=11, textons=16)
    assert right(torchtex.fit([scene(disc())], [disc()], recipe=recipe), scene(disc()), disc()) > 0.8


def test_labels_are_the_masks_own_values():
    mask = torch.tensor([0xFF00FF, 85])[disc()]
    mask[:5], mask[-5:] = 7, -1
    masks = [mask.int(), mask[10:60, 20:]]
    model = torchtex.fit([grain(disc()), grain(disc())[:, 10:60, 20:]], masks, ignore=7)
    assert model.values.tolist() == [85, 0xFF00FF]
    assert right(model, grain(disc()), torch.tensor([0xFF00FF, 85])[disc()]) > 0.95


def test_a_class_may_have_several_samples():
    rows, columns = (grain(torch.full((64, 64), label)) for label in (0, 1))
    model = torchtex.fit_samples([[rows, columns], torch.rand(1, 64, 64)])
    assert model(torch.stack([rows, columns, torch.rand(1, 64, 64)])).flatten(1).median(1)[0].tolist() == [
        0,
        0,
        1,
    ]


@each_score
def test_the_seed_fixes_the_model_and_global_state_is_untouched(recipe, device):
    images = [grain(disc(48, 48)).to(device)]
    state = torch.get_rng_state()
    first = torchtex.fit(images, [disc(48, 48)], recipe=recipe, seed=3).state_dict()
    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        again = torchtex.fit(images, [disc(48, 48)], recipe=recipe, seed=3).state_dict()
    assert_close(first, again, rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


@each_score
def test_an_image_does_not_depend_on_its_batch_or_its_storage(recipe, device):
    model = moved(recipe, device)
    batch = torch.stack([grain(disc()), 3 * torch.rand(1, 96, 96), grain(1 - disc())]).to(device)
    together = model(batch)
    assert torch.equal(model(batch[2:]), together[2:])
    assert model(batch[:0]).shape == (0, 96, 96)
    with torch.autocast(device.type, torch.bfloat16):
        assert torch.equal(model.half()(batch.double().mT.contiguous().mT.requires_grad_()), together)


@each_score
def test_tiles_leave_no_seam(recipe, monkeypatch):
    model, batch = fitted(recipe), grain(disc(333, 701))[None]
    whole = model.costs(batch)
    monkeypatch.setattr(scorer, "CPU_FLOATS", 1000)
    assert_close(model.costs(batch), whole, rtol=0, atol=1e-3)


@each_score
def test_copies_pickles_and_state(recipe):
    model, batch = fitted(recipe), grain(disc())[None]
    blank = torchtex.Segmenter(model.recipe, 1, 2)
    blank.load_state_dict(model.state_dict())
    for twin in blank, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert torch.equal(twin.costs(batch), model.costs(batch))
        assert twin.smoothing == model.smoothing


@each_score
def test_runs_on_fake_cuda_tensors(recipe):
    model = fitted(recipe)
    with FakeTensorMode():
        fakes = {
            name: torch.empty(t.shape, dtype=t.dtype, device="cuda") for name, t in model.named_buffers()
        }
        labels = torch.func.functional_call(model, fakes, torch.empty(2, 1, 45, 70, device="cuda"))
    assert (labels.device.type, labels.shape) == ("cuda", (2, 45, 70))


@each_score
@pytest.mark.parametrize("size", [(1, 1), (3, 40), (20, 20)])
def test_constant_tiny_and_one_class_images(recipe, size):
    flat, noisy = torch.full((1, *size), 0.3), torch.rand(1, *size)
    assert fitted(recipe).costs(flat[None]).isfinite().all()
    assert (torchtex.fit([noisy], [torch.full(size, 4)], recipe=recipe)(flat[None]) == 4).all()
    same = torchtex.fit_samples([flat, flat], recipe=recipe)
    assert same.costs(torch.stack([flat, noisy])).isfinite().all()


@each_score
def test_the_default_type_does_not_matter(recipe, tmp_path):
    torch.manual_seed(0)
    image = grain(disc())
    expected = fitted(recipe)(image[None])
    torch.set_default_dtype(torch.float64)
    try:
        torchtex.fit([image.double()], [disc()], recipe=recipe).save(tmp_path / "model")
        assert torch.equal(torchtex.load(tmp_path / "model")(image[None].double()), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_missing_pixels_come_out_unlabelled():
    image = grain(disc())
    image[0, 40:44, 40:44], image[0, 0, 0] = torch.nan, torch.inf
    model, truth = torchtex.fit([image], [disc()]), disc().where(image[0].isfinite(), -1)
    assert torch.equal(model(image[None])[0] == -1, truth == -1)
    assert right(model, image, truth) > 0.97


def test_grey_saved_as_rgb_is_grey():
    image = grain(disc())
    model = torchtex.fit([image, image.repeat(3, 1, 1)], [disc(), disc()], recipe="haddad-brodatz-L1")
    assert torch.equal(model(image.repeat(1, 3, 1, 1)), model(image[None]))
    model = torchtex.fit([image.repeat(3, 1, 1)], [disc()], recipe="haddad-brodatz-L1")
    assert right(model, image, disc()) > 0.9


IMAGE, MASK = torch.rand(1, 8, 9), torch.ones(8, 9, dtype=torch.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torchtex.fit([], []), r"images must not be empty, got \[\]"),
        (lambda: torchtex.fit("images/", "masks/"), "images must be a list of tensors, got str"),
        (lambda: torchtex.fit([IMAGE], [MASK, MASK]), "images and masks must be as many, got 1 and 2"),
        (lambda: torchtex.fit([IMAGE[0, 0]], [MASK]), r"images\[0\] must have shape \(C, H, W\), got \(9,\)"),
        (
            lambda: torchtex.fit([IMAGE], [MASK], smoothing=-1),
            "smoothing must be a number of at least 0, got -1",
        ),
        (lambda: torchtex.fit([IMAGE], [MASK.float()]), r"masks\[0\] must hold integers, got torch.float32"),
        (
            lambda: torchtex.fit([IMAGE], [MASK.T]),
            r"masks\[0\] must have its image's size \(8, 9\), got \(9, 8\)",
        ),
        (lambda: torchtex.fit([IMAGE], [MASK], ignore=1), "masks must label some pixels.*ignore=1"),
        (
            lambda: torchtex.fit([torch.rand(1, 9, 40)], [torch.arange(360).view(9, 40)]),
            "at most 256.*got 360",
        ),
        (lambda: torchtex.fit([IMAGE], [MASK], recipe="defualt"), "recipe 'defualt' is unknown; try default"),
        (lambda: torchtex.fit([IMAGE], [MASK], seed=-1), "seed must be from 0 .* got -1"),
        (
            lambda: torchtex.fit_samples([IMAGE, torch.rand(3, 8, 9)]),
            r"samples\[1\] must have 1 channel, got 3",
        ),
        (
            lambda: torchtex.fit_samples([IMAGE, IMAGE[:, :0]]),
            r"samples\[1\] must have .* got shape \(1, 0, 9\)",
        ),
        (lambda: torchtex.fit_samples([IMAGE, IMAGE * torch.nan]), "class 1 has no pixels"),
        (lambda: torchtex.fit_samples([IMAGE, "a.png"]), r"samples\[1\] must be a list of tensors, got str"),
        (lambda: fitted("default")(IMAGE), r"batch must have shape \(B, C, H, W\), got \(1, 8, 9\)"),
        (lambda: fitted("default")(torch.rand(1, 3, 8, 9)), "batch must have 1 channel, got 3"),
        (lambda: torchtex.Recipe(window=0), "window must be from 1 to 1024, got 0"),
    ],
)
def test_refuses(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
