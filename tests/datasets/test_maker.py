import pytest
import torch
from scipy import ndimage

from torchtex.datasets import (
    LAYOUTS,
    MosaicFolder,
    make_layout,
    make_mosaic,
    make_mosaics,
    quarter_mosaics,
    save_mosaics,
)

AREA = 64 * 80


def numbered(count):
    """Textures in which every pixel has a value of its own."""
    return list(torch.arange(count * AREA, dtype=torch.float32).reshape(count, 1, 64, 80))


def values(tensor):
    return set(tensor.flatten().tolist())


def same(first, second):
    pairs = zip([*first[:2], *first.samples], [*second[:2], *second.samples], strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


@pytest.mark.parametrize("classes", [2, 5, 16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_class_has_one_sizeable_region(layout, classes):
    truth = make_layout(layout, classes, (96, 128), seed=classes)
    assert truth.shape == (96, 128)
    for label in range(classes):
        pieces = torch.from_numpy(ndimage.label(truth == label)[0]).flatten().bincount()[1:]
        assert pieces.max() > max(truth.numel() / classes / 4, 0.95 * pieces.sum())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_classes_come_from_their_textures_and_samples_from_other_pixels(layout, device):
    image, truth, samples = make_mosaic([t.to(device) for t in numbered(5)], layout=layout, size=(40, 56))
    assert image.device.type == truth.device.type == device.type
    assert torch.equal(image[0].long() // AREA, truth)
    for label, sample in enumerate(samples):
        assert values(sample // AREA) == {label}
        assert not values(sample) & values(image)
    inside = truth[1:] == truth[:-1]
    assert values(image[0].diff(dim=0)[inside]) == {80}  # neither turned nor flipped


def test_a_seed_fixes_the_suite_and_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    short, long, other = (make_mosaics(numbered(6), n, seed=seed) for n, seed in [(3, 1), (5, 1), (3, 2)])
    assert all(map(same, short, long))
    assert not torch.equal(short[0].image, other[0].image)
    assert [len(mosaic.samples) for mosaic in long] == [2, 3, 4, 5, 2]
    assert torch.equal(state, torch.get_rng_state())


def test_quarter_folds_test_each_pixel_once_and_train_on_the_rest():
    folds = quarter_mosaics(numbered(6))
    everything = set().union(*(values(fold.image) for fold in folds))
    assert len(folds) == 4
    assert len(everything) == 4 * AREA
    for image, truth, samples in folds:
        assert set().union(*map(values, samples)) == everything - values(image)
        for label, sample in enumerate(samples):
            assert values(sample // AREA) == values(image[0][truth == label] // AREA)


def test_equalising_removes_brightness():
    textures = [0.1 * torch.rand(1, 64, 64), 0.5 + 0.5 * torch.rand(1, 64, 64) ** 3]
    image, truth, samples = make_mosaic(textures, equalise=True, sample_size=20)
    assert [sample.shape for sample in samples] == [(1, 20, 20)] * 2
    for pixels in image[0][truth == 0], image[0][truth == 1], *samples:
        assert pixels.quantile(torch.tensor([0.1, 0.5, 0.9])).tolist() == pytest.approx(
            [0.1, 0.5, 0.9], abs=0.01
        )


def test_a_layout_can_be_given_as_a_map():
    layout = torch.eye(8, dtype=torch.int64)
    assert torch.equal(make_mosaic(numbered(2), layout=layout).image[0].long() // AREA, layout)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("top", [255, 65535])
def test_a_saved_suite_reads_back_exactly(tmp_path, channels, top):
    suite = make_mosaics(list(torch.randint(top + 1, (12, channels, 48, 48)) / top), 2, classes=(2, 11))
    save_mosaics(suite, tmp_path)
    saved = MosaicFolder(tmp_path)
    assert len(saved) == 2
    assert all(map(same, suite, saved))
    assert len(make_mosaic(tmp_path / "02" / "train", size=(6, 6), layout="grid").samples) == 11
    with pytest.raises(FileExistsError, match="not empty"):
        save_mosaics(suite, tmp_path)


def test_values_that_png_cannot_hold_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        save_mosaics([make_mosaic(list(torch.rand(2, 1, 8, 8))), make_mosaic(numbered(2))], tmp_path)
    assert not any(tmp_path.iterdir())


def test_incomplete_mosaics_are_named(tmp_path):
    save_mosaics([make_mosaic(list(torch.rand(3, 1, 32, 32)))], tmp_path)
    (tmp_path / "01/train/01.png").unlink()
    with pytest.raises(ValueError, match=r"truth\.png holds class 2"):
        MosaicFolder(tmp_path)[0]
    (tmp_path / "01/truth.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"truth\.png"):
        MosaicFolder(tmp_path)


@pytest.mark.parametrize(
    ("textures", "options", "message"),
    [
        (numbered(1), {}, "at least 2"),
        (numbered(2), {"size": 200}, r"textures\[0\] is 64 x 80, too small"),
        (numbered(2), {"size": 0}, "size must be at least 1"),
        (numbered(2), {"layout": "spiral"}, "layout must be one of"),
        (numbered(2), {"layout": torch.eye(4) * 2}, "classes 0 to 1"),
        (numbered(9), {"size": 2}, "too small for 9 classes"),
        ([torch.rand(1, 9, 9), torch.rand(3, 9, 9)], {}, r"textures\[1\] has 3 channels"),
        ([torch.ones(1, 9, 9, dtype=torch.uint8)] * 2, {}, "floating point"),
    ],
)
def test_bad_arguments(textures, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_mosaic(textures, **options)
