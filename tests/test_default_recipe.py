"""One recipe, with no option set, on the kinds of data that users bring."""

import pytest
import torch

import torchtex
from tests.scenes import disc, grain, mosaic, photographs, right


def test_mosaic_from_samples(device):
    image, truth, samples = mosaic()
    model = torchtex.fit_samples([sample.to(device) for sample in samples])
    assert right(model, image.to(device), truth) > 0.95
    assert model.smoothing > 0


def test_scribbles_on_the_image_itself(device):
    image, truth, _ = mosaic()
    strokes = torch.full_like(truth, -1)
    strokes[16::32] = truth[16::32]
    assert right(torchtex.fit([image.to(device)], [strokes]), image.to(device), truth) > 0.93


def test_thin_lines_are_kept(device):
    def scene(shift):
        mask = torch.zeros(96, 128, dtype=torch.int64)
        mask[shift::17] = mask[:, shift::23] = 1
        return (0.6 - 0.3 * mask + 0.06 * torch.randn(mask.shape))[None].to(device), mask

    model = torchtex.fit(*zip(scene(2), scene(7), strict=True))
    image, truth = scene(5)
    assert torchtex.metrics.mean_iou(model(image[None])[0], truth.to(device)) > 0.97


def test_a_class_of_one_pixel_in_three_hundred():
    def scene(y, x):
        mask = disc(192, 192)
        mask[y : y + 11, x : x + 11] = 2
        return grain(mask) + 0.35 * (mask == 2), mask

    model = torchtex.fit(*zip(scene(10, 20), strict=True))
    image, truth = scene(90, 100)
    assert (model(image[None])[0][truth == 2] == 2).float().mean() > 0.8
    assert right(model, image, truth) > 0.95


@pytest.mark.parametrize(("gain", "offset"), [(4095 / 65535, 0), (1e-4, 0), (4095, 20_000)])
def test_the_range_of_the_values_does_not_matter(gain, offset):
    image, _, samples = mosaic()
    expected = torchtex.fit_samples(samples)(image[None])[0]
    model = torchtex.fit_samples([sample * gain + offset for sample in samples])
    assert right(model, image * gain + offset, expected) > 0.98


@pytest.mark.parametrize("bands", [3, 30])
def test_one_faint_band_of_many_holds_the_texture(device, bands):
    def scene(mask):
        others = torch.rand(1, *mask.shape) + 0.1 * torch.rand(bands - 1, *mask.shape)
        return torch.cat([others, 0.01 * grain(mask)]).to(device)

    model = torchtex.fit([scene(disc())], [disc()])
    assert right(model, scene(1 - disc()), 1 - disc()) > 0.92


def test_colours_of_equal_brightness():
    colours = torch.tensor([[0.6, 0.4, 0.5], [0.4, 0.6, 0.5]])

    def scene(mask):
        return colours[mask].movedim(2, 0) + 0.2 * torch.randn(1, *mask.shape)

    model = torchtex.fit_samples([scene(torch.full((64, 64), label)) for label in (0, 1)])
    assert right(model, scene(disc()), disc()) > 0.98


def test_flat_classes_that_barely_differ():
    levels, truth = torch.tensor([0.5, 0.52, 0.9]), disc()
    truth[:, :11] = 2
    model = torchtex.fit_samples([level.expand(1, 40, 40) for level in levels])
    assert right(model, levels[truth][None], truth) > 0.95


def test_lighting_that_drifts_between_images():
    masks = [disc().roll(11 * i, 1) for i in range(5)]
    images = [grain(mask) + light for mask, light in zip(masks, [0, 0.2, -0.1, 0.1, 0.3], strict=True)]
    assert right(torchtex.fit(images[:4], masks[:4]), images[4], masks[4]) > 0.95


def test_labels_in_one_corner_of_a_large_image():
    mask = torch.full((1500, 1700), -1)
    truth = torch.zeros_like(mask)
    truth[-96:, -96:] = mask[-96:, -96:] = disc()
    assert right(torchtex.fit([grain(truth)], [mask]), grain(disc()), disc()) > 0.93


def test_one_band_of_forty_holds_the_class():
    mixing = torch.randn(40, 10)

    def scene(mask):
        image = torch.einsum("cf,fhw->chw", mixing, torch.randn(10, *mask.shape))
        image[7] += 0.5 * mask
        return image + 0.1 * torch.randn_like(image)

    assert right(torchtex.fit([scene(disc(64, 64))], [disc(64, 64)]), scene(1 - disc()), 1 - disc()) > 0.95


def test_samples_that_differ_in_contrast_alone():
    truth = torchtex.datasets.make_layout("sectors", 3, 192)
    model = torchtex.fit_samples([1.4**label * torch.randn(1, 128, 128) for label in range(3)])
    assert right(model, 1.4**truth * torch.randn(1, 192, 192), truth) > 0.95


def test_the_last_samples_of_a_long_list_count():
    brick, grass, gravel = photographs()

    def crops(photograph):
        return list(photograph[:, :288, :288].unfold(1, 48, 48).unfold(2, 48, 48).flatten(1, 2).unbind(1))

    model = torchtex.fit_samples([crops(brick) + crops(grass)[:12], gravel[:, :256, :256]])
    truth = disc(192, 192)
    assert right(model, grass[:, -192:, -192:].where(truth == 0, gravel[:, -192:, -192:]), truth) > 0.88
