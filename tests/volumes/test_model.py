from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, label

import torchtex
from tests.networks import TINY, use_weights, write_weights
from torchtex.files.spacing import Spacing
from torchtex.volumes import segmenter
from torchtex.volumes.brightness import Brightness, corrected, sample_voxels


def blobs(seed, shape=(24, 64, 72), noise=0.16):
    """A `(1, D, H, W)` volume too noisy to be read from one slice, and its truth, of 3 and 7."""
    random = np.random.default_rng(seed)
    inside = gaussian_filter(random.normal(size=shape), 4, mode="wrap") > 0
    volume = 0.4 + 0.12 * inside + noise * random.normal(size=shape)
    return torch.tensor(volume[None]).float(), torch.tensor(3 + 4 * inside)


def only(truth, slices):
    mask = torch.full_like(truth, -1)
    mask[slices] = truth[slices]
    return mask


def agreement(labels, others):
    return (labels == others).float().mean()


@pytest.fixture(scope="module")
def model():
    volume, truth = blobs(0)
    unlabelled = 50 * blobs(2)[0]
    return torchtex.fit([volume, unlabelled], [only(truth, [4, 12, 20]), only(truth, [])], spacing=(2, 2, 2))


def test_neighbouring_slices_help(model):
    (volume, truth), (new, new_truth) = blobs(0), blobs(1)
    flat = torchtex.fit(volume.transpose(0, 1)[[4, 12, 20]], truth[[4, 12, 20]])
    assert flat.spacing is None
    deep_labels, flat_labels = model(new[None])[0], flat(new.transpose(0, 1))
    assert 1 - agreement(deep_labels, new_truth) < 0.8 * (1 - agreement(flat_labels, new_truth))
    assert label(deep_labels == 7)[1] < label(flat_labels == 7)[1] / 2


def test_results_agree(model):
    batch = torch.stack([blobs(seed, (5, 33, 41))[0] for seed in (3, 4)])
    labels, probabilities, unfamiliar = model.predict(batch)
    assert labels.shape == unfamiliar.shape == (2, 5, 33, 41)
    assert model.costs(batch).shape == probabilities.shape == (2, 2, 5, 33, 41)
    assert torch.equal(labels, model(batch.numpy()))
    assert torch.equal(labels[1:], model(batch[1:]))
    assert torch.equal(labels, model.values[probabilities.argmax(1)])
    torch.testing.assert_close(probabilities, model.probabilities(batch))
    torch.testing.assert_close(probabilities.sum(1), torch.ones(labels.shape))
    assert model(batch[:0]).shape == (0, 5, 33, 41)
    assert 0.7 < model.validation["accuracy"] < 1


def test_another_texture_is_unfamiliar(model):
    volume = blobs(1)[0]
    smooth = torch.tensor(gaussian_filter(volume.numpy(), 2))
    usual, strange = model.unfamiliarity(torch.stack([volume, smooth]))
    assert usual < 0.1 < 0.5 < strange


def test_saved_whole(model, tmp_path):
    model.save(tmp_path / "model")
    opened, batch = torchtex.load(tmp_path / "model"), 5 * blobs(1)[0][None]
    assert opened.spacing == (2, 2, 2)
    assert torch.equal(opened.probabilities(batch), model.probabilities(batch))


def test_missing_voxels_are_unlabelled_and_harm_few_others(model):
    volume = blobs(1)[0]
    holed = volume.clone()
    holed[:, 10], holed[:, 3:6, :9, :9] = torch.nan, torch.inf
    labels, known = model(holed[None])[0], holed[0].isfinite()
    assert torch.equal(labels != -1, known)
    assert agreement(labels[known], model(volume[None])[0][known]) > 0.97


@pytest.mark.parametrize(("gain", "offset"), [(10, 0), (0.01, 0), (0.7, 0), (300, -1000)])
def test_another_brightness_gives_the_same_labels(model, gain, offset):
    batch = blobs(1)[0][None]
    assert agreement(model(gain * batch + offset), model(batch)) > 0.96


def test_a_volume_that_holds_one_class_keeps_its_brightness():
    volume, truth = blobs(0, noise=0.02)
    model = torchtex.fit([volume], [only(truth, [4, 12, 20])])
    assert model.spacing == (1, 1, 1)
    for value, level in (3, 0.4), (7, 0.52):
        plain = level + 0.02 * torch.randn(1, 1, 8, 40, 40, generator=torch.Generator().manual_seed(0))
        assert agreement(model(plain), value) > 0.99


@pytest.mark.parametrize(("gain", "training"), [(1, [1]), (5, [1]), (5, [1, 2])])
def test_brightness_leaves_the_shares_of_the_classes_alone(gain, training):
    """Every patch of the training volume has a fifth of pores, and the new volume has three fifths."""
    random = torch.Generator().manual_seed(0)

    def rock(porosity):
        solid = torch.rand(8, 128, 128, generator=random) > porosity
        return 0.3 + 0.4 * solid[None] + 0.04 * torch.randn(1, 8, 128, 128, generator=random), solid

    (volume, solid), (new, new_solid), brightness = rock(0.2), rock(0.6), Brightness(1)
    brightness.fit([factor * volume for factor in training], [only(solid.long(), [4])] * len(training), 2)
    values = corrected(gain * new, brightness(sample_voxels(gain * new)))[0]
    assert values[~new_solid].mean() == pytest.approx(0.3, abs=0.03)
    assert values[new_solid].mean() == pytest.approx(0.7, abs=0.03)


def test_training_volumes_may_differ_in_brightness(model):
    (first, truth), (second, other_truth), (new, new_truth) = map(blobs, (0, 2, 1))
    mixed = torchtex.fit([first, 10 * second], [only(truth, [4, 12]), only(other_truth, [8, 20])])
    assert agreement(mixed(3 * new[None]), new_truth) > agreement(model(new[None]), new_truth) - 0.02


def test_blocks_get_the_labels_of_the_whole(model, monkeypatch):
    volume = 3 * blobs(1, (36, 32, 600))[0]
    whole, curves = model(volume[None])[0], model.brightness(sample_voxels(volume))
    deep, _, across = model.halo
    block = volume[:, 14 - deep : 22 + deep, :, 256 - across :]
    indices = model.block(block, ["indices"], slice(deep, deep + 8), curves)["indices"]
    assert agreement(model.values[indices.long()][..., across:], whole[14:22, :, 256:]) > 0.995
    for name, floats in ("PLANE_FLOATS", 1 << 19), ("BLOCK_COSTS", 1), ("RELAXED_COSTS", 1 << 17):
        monkeypatch.setattr(segmenter, name, floats)
    assert agreement(model(volume[None])[0], whole) > 0.995


def test_one_slice(model):
    volume, truth = blobs(0, (1, 64, 72), noise=0.05)
    single = torchtex.fit([volume[0].numpy()], [truth.numpy()], spacing=np.array([5, 1, 1]))
    assert agreement(single(volume[None]), truth) > 0.95
    assert model(volume[None, :, :, :1, :2]).shape == (1, 1, 1, 2)


def test_strokes_across_the_slices_of_a_colour_volume():
    volume, truth = blobs(0, (16, 48, 48))
    volume, mask = torch.cat([volume, 1 - volume.flip(3), volume.flip(2)]), only(truth, [])
    mask[:, 8::16] = truth[:, 8::16]
    assert agreement(torchtex.fit([volume], [mask])(volume[None]), truth) > 0.8


def test_the_deep_recipe(tmp_path, monkeypatch):
    use_weights(monkeypatch, write_weights(tmp_path / "tiny.safetensors"))
    volume, truth = blobs(0, (3, 64, 64), noise=0.05)
    model = torchtex.fit([volume], [only(truth, [1])], recipe=replace(torchtex.RECIPES["deep"], network=TINY))
    assert agreement(model(volume[None]), truth) > 0.9


def test_bad_input_is_named(model):
    volume, truth = blobs(0, (6, 16, 16))
    with pytest.raises(ValueError, match=r"volume model.*2-D image"):
        model(volume[None, :, 0])
    with pytest.raises(ValueError, match="1 channel"):
        model(torch.cat([volume, 2 * volume])[None])
    with pytest.raises(ValueError, match=r"size \(6, 16, 16\), got \(5, 16, 16\)"):
        torchtex.fit([volume], [truth[1:]])
    with pytest.raises(ValueError, match="2-D model"):
        torchtex.fit([volume], [truth], recipe="haddad-natural-L8")
    for spacing in (1, 1), (0, 1, 1), (1, 1, float("nan")), 2, "111":
        with pytest.raises(ValueError, match="spacing must be"):
            torchtex.fit([volume], [truth], spacing=spacing)


def test_a_far_spacing_is_refused(model, monkeypatch):
    model.check_spacing((2.4, 2, 2))
    model.check_spacing(Spacing(7, 7, "mm", 7))  # the model has no unit, so only proportions compare
    with pytest.raises(ValueError, match="spacing is 6 x 6 x 6, but"):
        model.check_spacing((6, 6, 6))
    monkeypatch.setattr(model, "unit", "µm")
    model.check_spacing(Spacing(2000, 2000, "nm", 2000))
    with pytest.raises(ValueError, match="differ 5 times"):
        model.check_spacing(Spacing(2, 2, "µm", 10))


def test_relaxation_joins_slices_only_if_they_are_near():
    costs = torch.zeros(7, 2, 16, 16)
    costs[:, 1] = 1
    costs[3, 0] = 2
    assert torchtex.relax(costs, 1.0, gap=100).flatten(1).float().mean(1).tolist() == [0, 0, 0, 1, 0, 0, 0]
    costs[3, 0] = 1.2
    assert not torchtex.relax(costs, 1.0, gap=1).any()
