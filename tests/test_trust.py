"""What a model says of its own results, and what it does with images that are not as they should be."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import torchtex
from tests.scenes import disc, grain, mosaic, photographs, right
from torchtex.costs.context.folds import fold_maps

RELEASED = Path(__file__).parent / "files" / "released"


def eight_bit(image):
    return (image * 255).round().clamp(0, 255) / 255


def speckled(mask):
    """Two classes that overlap, in patches small enough that no model gets them all."""
    return eight_bit(0.4 + 0.06 * mask + 0.1 * torch.randn(1, *mask.shape))


def patches():
    return (torchtex.gaussian_blur(torch.randn(1, 1, 128, 128), 2.0)[0, 0] > 0).long()


@cache
def doubtful():
    torch.manual_seed(1)
    masks = [patches() for _ in range(4)]
    return torchtex.fit([speckled(mask) for mask in masks], [10 * mask for mask in masks])


@cache
def textures():
    image, truth, _ = mosaic()
    return torchtex.fit([eight_bit(image)], [truth])


def test_probabilities_are_calibrated_and_agree_with_the_labels():
    model, truth = doubtful(), torch.stack([patches() for _ in range(4)])
    batch = torch.stack([speckled(mask) for mask in truth])
    probabilities, labels = model.probabilities(batch), model(batch)
    assert_close(probabilities.sum(1), torch.ones(4, 128, 128))
    confidence, likeliest = probabilities.max(1)
    assert torch.equal(model.values[likeliest], labels)
    for low, high in (0.5, 0.7), (0.7, 0.9), (0.9, 1):
        chosen = (low <= confidence) & (confidence <= high)
        assert (likeliest == truth)[chosen].float().mean().item() == pytest.approx(
            confidence[chosen].mean().item(), abs=0.05
        )
    assert model.validation["accuracy"] == pytest.approx((likeliest == truth).float().mean().item(), abs=0.03)


def test_validation_is_not_fooled_by_labels_that_are_noise():
    masks = [patches() for _ in range(4)]
    validation = torchtex.fit([torch.rand(1, 128, 128) for _ in masks], masks).validation
    assert validation["accuracy"] < 0.56


def test_a_class_in_one_place_is_learnt_but_not_scored():
    mask = disc(128, 128)
    mask[2:12, 2:12] = 2
    assert (fold_maps([mask], 3)[0] < 0).equal(mask == 2)
    image = grain(mask) + (mask == 2)
    model = torchtex.fit([image], [mask])
    assert [iou is None for iou in model.validation["iou"]] == [False, False, True]
    assert (model(image[None])[0][mask == 2] == 2).float().mean() > 0.9


@pytest.mark.parametrize("recipe", ["default", "haddad-brodatz-L4"])
def test_one_pass_gives_the_same_and_a_file_keeps_it(recipe, tmp_path):
    image, _, samples = mosaic()
    model, batch = torchtex.fit_samples(samples, recipe=recipe), image[None, :, :101, :150].clone()
    batch[..., 7, 9] = torch.nan
    model.save(tmp_path / "model")
    opened = torchtex.load(tmp_path / "model")
    assert (opened.validation, opened.scale, opened.skips_bars) == (model.validation, model.scale, True)
    labels, probabilities, unfamiliar = opened.predict(batch)
    assert torch.equal(labels, model(batch))
    assert torch.equal(probabilities, model.probabilities(batch))
    assert torch.equal(probabilities.argmax(1).where(labels >= 0, -1), labels)
    assert_close(unfamiliar.sum() / (101 * 150 - 1), model.unfamiliarity(batch)[0])


def test_unfamiliarity_tells_another_kind_of_image():
    brick, grass, gravel = photographs()
    model = torchtex.fit_samples([brick[:, :256], grass[:, :256]])
    images = [brick, 1.1 * grass, 1 - brick, torch.rand_like(brick), 255 * brick, gravel * 0]
    shares = model.unfamiliarity(torch.stack(images)[:, :, 256:])
    assert shares[:2].max() < 0.6
    assert shares[2:].min() > 0.8


def test_smoothing_can_be_given_and_changed():
    mask = patches()
    model, batch = torchtex.fit([speckled(mask)], [mask], smoothing=0), speckled(mask)[None]
    assert torch.equal(model(batch), model.costs(batch).argmin(1))
    model.smoothing = 0.7
    assert torch.equal(model(batch), torchtex.relax(model.costs(batch), 0.7))
    cut = torchtex.fit([batch[0]], [mask], recipe=torchtex.Recipe(label="expansion"), smoothing=0.7)
    assert torch.equal(cut(batch), torchtex.alpha_expansion(cut.costs(batch), 0.7, connectivity=8))


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey.astype(np.uint16),
        lambda grey: grey.astype(np.uint16) * 16,
        lambda grey: grey.astype(np.int16),
        lambda grey: grey.astype(np.int16) * 16,
        lambda grey: grey.astype(np.float32),
    ],
)
def test_another_scale_is_refused_with_both_ranges(convert):
    grey = (255 * speckled(patches())[None]).round().byte().numpy()
    assert torch.equal(doubtful()(grey), doubtful()(torch.from_numpy(grey) / 255))
    assert torch.equal(doubtful()(grey), doubtful()(grey.astype(np.uint16) * 257))
    for call in doubtful(), doubtful().probabilities, doubtful().costs:
        with pytest.raises(
            ValueError, match=r"another scale.*its values lie from .* and theirs from 0\.\d+ to 0\."
        ):
            call(convert(grey))


@pytest.mark.parametrize("store", [lambda x: x / 16, lambda x: 0.5 + x / 256, lambda x: 4095 * x])
def test_models_of_other_bit_depths_refuse_eight_bits(store):
    image = grain(disc(48, 48))
    model = torchtex.fit([store(image)], [disc(48, 48)], recipe="haddad-brodatz-L1")
    model(store(image)[None])
    with pytest.raises(ValueError, match="image 1 of the batch is on another scale"):
        model(torch.stack([store(image), eight_bit(image)]))


def test_training_images_of_two_bit_depths_are_refused():
    image = speckled(disc())
    with pytest.raises(ValueError, match=r"images\[1\] is on another scale than images\[0\]"):
        torchtex.fit([image, image / 16], [disc(), disc()])


@pytest.mark.parametrize("gain", [0, 0.03, 0.25, 2.5])
def test_other_exposures_still_run(gain):
    image = speckled(patches())
    assert doubtful()(eight_bit(gain * image)[None]).min() >= 0
    if gain > 0.1:
        assert doubtful()(gain * image[None]).min() >= 0


def test_an_empty_field_is_not_another_scale():
    background = 0.002 + 0.0002 * torch.randn(1, 96, 96)
    model = torchtex.fit([background + 0.05 * disc() * torch.rand(96, 96)], [disc()])
    assert right(model, background, 0) > 0.99


def test_what_an_older_model_can_tell():
    model, image = (
        torchtex.load(RELEASED / "v1-default.safetensors"),
        torchtex.read_image(RELEASED / "image.png"),
    )
    assert model.validation is None
    assert model.unfamiliarity(image[None]).isnan().all()
    assert torch.equal(model.values[model.probabilities(image[None]).argmax(1)], model(image[None]))
    for gain in 255, 1 / 16:
        with pytest.raises(ValueError, match="another scale"):
            model(gain * image[None])


def with_bar(image, colour):
    bar = torch.full_like(image[:, :30], colour)
    bar[:, 10:20, 5:60] = (torch.rand(10, 55) < 0.3).float().sub(colour).abs()  # writing
    return torch.cat([image, bar], 1)


@pytest.mark.parametrize("colour", [0, 1])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_data_bar_is_left_out(device, colour, flipped):
    image = eight_bit(mosaic(1)[0])
    model = (
        torchtex.fit([eight_bit(mosaic()[0]).to(device)], [mosaic()[1]])
        if device.type == "cuda"
        else textures()
    )
    for segment in model, lambda batch: torchtex.cluster(batch, 3):
        turn = (lambda maps: maps.flip(1)) if flipped else (lambda maps: maps)
        plain, barred = (turn(segment(turn(x)[None].to(device)))[0] for x in (image, with_bar(image, colour)))
        assert (barred[192:] == -1).all()
        assert (barred[:192] == plain).float().mean() > 0.98


def test_a_flat_class_is_no_data_bar():
    mask = disc(192, 192)
    image = grain(mask) * mask
    model, truth = torchtex.fit([image], [mask]), (torch.arange(222) < 192).long()[:, None].expand(222, 192)
    assert right(model, grain(torch.ones_like(truth)) * truth, truth) > 0.97


def test_hot_and_missing_pixels_cost_little():
    image, truth, _ = mosaic()
    hot, holed = image.clone(), image.masked_fill(torch.rand(192, 192) < 0.05, torch.nan)
    hot[0, [9, 50, 90, 130, 170], [100, 20, 150, 60, 111]] = 300
    clean = right(textures(), image, truth)
    assert right(torchtex.fit([hot], [truth]), hot, truth) > clean - 0.01
    known = holed[0].isfinite()
    assert (textures()(holed[None])[0] == truth)[known].float().mean() > clean - 0.01


def test_arrays_give_what_tensors_give():
    image, truth = eight_bit(grain(disc(48, 48))), disc(48, 48)
    grey = (255 * image).round().byte().numpy()
    expected = torchtex.fit([image], [truth]).costs(image[None])
    assert torch.equal(torchtex.fit([grey[0]], [truth.numpy().astype(np.uint8)]).costs(grey[None]), expected)
    assert torch.equal(torchtex.cluster(grey[None], 2), torchtex.cluster(image[None], 2))
    assert torchtex.fit_samples([grey, [grey[0], grey]]).classes == 2
