from functools import cache

import pytest
import torch
from skimage import data

import torchtex
from torchtex import cluster
from torchtex.datasets.layouts import make_layout
from torchtex.metrics import matched_accuracy

KINDS = ["default", "haddad-natural-L10", "haddad-natural-L16", "chang-laws-fcm", "chang-laws-spmg"]


@cache
def photographs():
    return torch.stack([torch.from_numpy(load()) for load in (data.brick, data.grass, data.gravel)]) / 255


def mosaic(truth):
    return photographs()[:, : len(truth), : truth.shape[1]].gather(0, truth[None])[None]


def small():
    truth = make_layout("stripes", 2, (64, 96))
    return mosaic(truth), truth


@pytest.mark.parametrize("classes", [3, None])
def test_finds_three_textures(device, classes):
    truth = make_layout("irregular", 3, (250, 301))
    labels = cluster(mosaic(truth).to(device), classes)
    assert (labels.shape, labels.dtype, labels.device.type) == ((1, 250, 301), torch.int64, device.type)
    assert labels.unique().tolist() == [0, 1, 2]
    assert matched_accuracy(labels[0].cpu(), truth) > 0.93


@pytest.mark.parametrize("image", [photographs()[1, :256, :256], photographs()[2], torch.rand(100, 100)])
def test_a_single_texture_is_one_region(image):
    assert not cluster(image[None, None]).any()


def test_a_texture_in_two_places_gets_one_label():
    truth = make_layout("stripes", 4, (192, 384)) % 2
    assert matched_accuracy(cluster(mosaic(truth), 2)[0], truth) > 0.93


def test_colour_alone_parts_regions():
    truth = make_layout("voronoi", 2, 192)
    tints = torch.tensor([[1.0, 0.6, 0.6], [0.6, 1.0, 0.6]])[truth].movedim(2, 0)
    assert matched_accuracy(cluster((photographs()[1, :192, :192] * tints)[None])[0], truth) > 0.97


@pytest.mark.parametrize(("noise", "classes"), [(0, 5), (0.01, 5), (0.1, 5), (0.01, None)])
def test_brightness_alone_parts_smooth_regions(noise, classes):
    truth = make_layout("irregular", 5, 320)
    image = truth / 3 + noise * torch.randn(1, 1, 320, 320)
    assert matched_accuracy(cluster(image, classes)[0], truth) > 0.95


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (65535, 100), (1e-20, 0), (1e20, 0), (2, -1)])
def test_the_brightness_range_changes_nothing(gain, offset):
    image, _ = small()
    assert torch.equal(cluster(image * gain + offset, 2), cluster(image, 2))


def test_grey_saved_as_colour_and_other_precisions_change_nothing():
    image, _ = small()
    labels = cluster(image, 2)
    assert torch.equal(cluster(image.expand(1, 3, -1, -1), 2), labels)
    assert torch.equal(cluster(image.double().requires_grad_(), 2), labels)
    with torch.autocast("cpu"):
        assert torch.equal(cluster(image, 2), labels)


def test_a_hot_pixel_changes_little():
    image, truth = small()
    image[0, 0, 5, 5] = 1e9
    assert matched_accuracy(cluster(image, 2)[0], truth) > 0.85


@pytest.mark.parametrize("recipe", KINDS)
def test_labels_follow_from_the_seed_and_not_the_batch(device, recipe):
    image, state = small()[0].to(device), torch.get_rng_state()
    together = cluster(torch.cat([image.flip(3), image]), 2, recipe=recipe, seed=3)
    assert torch.equal(together[1:], cluster(image, 2, recipe=recipe, seed=3))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("recipe", [*KINDS, "chang-gabor-clst", "photographs"])
@pytest.mark.parametrize("classes", [None, 2])
def test_flat_tiny_and_empty_input(recipe, classes):
    assert not cluster(torch.full((1, 1, 20, 30), 0.3), classes, recipe=recipe).any()
    assert cluster(torch.empty(0, 1, 8, 8), classes, recipe=recipe).shape == (0, 8, 8)
    for shape in (1, 2), (3, 2), (37, 1):
        labels = cluster(torch.rand(1, 3, *shape), classes, recipe=recipe)
        assert labels.shape == (1, *shape)
        assert labels.unique().tolist() == list(range(int(labels.max()) + 1))


def test_the_count_asked_for_is_returned():
    assert cluster(small()[0], 7).unique().tolist() == list(range(7))


def test_missing_pixels_are_unlabelled_and_no_class(device):
    truth = make_layout("stripes", 2, 192)
    image = mosaic(truth)
    image[..., 40:100, 120:170], truth[40:100, 120:170] = torch.nan, -1
    labels, nothing = cluster(torch.cat([image, image * torch.nan]).to(device), 2).cpu()
    assert torch.equal(labels < 0, truth < 0)
    assert matched_accuracy(labels, truth) > 0.93
    assert (nothing == -1).all()


def test_a_large_image_is_labelled_at_its_own_size(monkeypatch):
    monkeypatch.setattr("torchtex.clustering.context.MOST_PIXELS", 200**2)
    truth = make_layout("stripes", 2, (301, 333))
    assert matched_accuracy(cluster(mosaic(truth), 2)[0], truth) > 0.93


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"classes": 0}, ValueError, "classes must be from 1 to 256, got 0"),
        ({"classes": 17}, ValueError, "at most the 16 pixels of an image, got 17"),
        ({"classes": 2.5}, TypeError, "classes must be an integer, got 2.5"),
        ({"seed": -1}, ValueError, "seed must be from 0"),
        ({"recipe": "chang-law-fcm"}, ValueError, "'chang-law-fcm' is unknown; try chang-laws-fcm"),
        ({"recipe": "L24"}, ValueError, "try haddad-brodatz-L24"),
        ({"dictionary": torchtex.TextonDictionary(4, 3)}, ValueError, "needs a recipe with textons"),
        (
            {"dictionary": torchtex.TextonDictionary(4, 3), "recipe": "haddad-natural-L7"},
            ValueError,
            "takes 3 values a pixel, but the recipe gives 10",
        ),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        cluster(**{"batch": torch.rand(1, 1, 4, 4), **arguments})
