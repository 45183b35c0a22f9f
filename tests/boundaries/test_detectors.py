import pytest
import torch
from torch.testing import assert_close

import torchtex
from tests.boundaries.scenes import coloured_disc, crossed_stripes, disc, photograph
from torchtex import BOUNDARY_RECIPES, BoundaryRecipe, Cue, detect_boundaries, fit_boundaries, load_boundaries
from torchtex.boundaries import detector as detectors
from torchtex.boundaries.loading import WEIGHTS
from torchtex.metrics import label_boundaries, score_boundaries

WITHOUT_DOWNLOAD = {name: recipe for name, recipe in BOUNDARY_RECIPES.items() if name != "deep"}
each_recipe = pytest.mark.parametrize("recipe", WITHOUT_DOWNLOAD)
each_model = pytest.mark.parametrize("recipe", ["default", "haddad-natural-E5"])


def best_f(strength, mask, tolerance=0.02):
    truth = label_boundaries(mask.long())
    return score_boundaries(strength[0], truth, tolerance=tolerance).scores()["ods"]


def assert_alike(first, second, share=0.01):
    """Rounding can move a pixel to the next bin, or a crest to the next pixel."""
    assert ((first.cpu() - second.cpu()).abs() > 0.03).float().mean() <= share


def test_shipped_weights_match_their_recipes_and_are_small():
    assert {name: load_boundaries(name).recipe for name in WITHOUT_DOWNLOAD} == WITHOUT_DOWNLOAD
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 600_000


@pytest.mark.parametrize("recipe", ["default", "haddad-natural-E1", "haddad-natural-E4", "haddad-natural-E5"])
def test_finds_a_border_of_colour(device, recipe):
    strength = detect_boundaries(coloured_disc().to(device), recipe=recipe)
    assert strength.device.type == device.type
    assert best_f(strength, disc()) > 0.9


@pytest.mark.parametrize("recipe", ["default", "haddad-brodatz-E1", "haddad-brodatz-E2", "haddad-natural-E2"])
def test_finds_a_border_of_texture_alone(recipe):
    mask = disc(160, 50)
    assert best_f(detect_boundaries(crossed_stripes(mask), recipe=recipe), mask) > 0.8


@each_recipe
def test_strengths_are_thin_and_the_same_on_every_device(device, recipe):
    strength = detect_boundaries(photograph().to(device), recipe=recipe)
    assert strength.shape == (1, 100, 120)
    assert 0 == strength.min() < strength.max() <= 1
    lines = (strength > 0.05).float()
    assert (torch.nn.functional.avg_pool2d(lines, 2, 1) == 1).sum() < 0.08 * lines.sum()  # junctions apart
    assert_alike(strength, detect_boundaries(photograph(), recipe=recipe))


@each_recipe
def test_flat_images_give_zeros(device, recipe):
    colours = torch.tensor([[0, 0, 0], [0.3, 0.3, 0.3], [0.9, 0.2, 0.4]], device=device)
    for batch in colours[..., None, None].expand(-1, -1, 33, 20), colours[:, :1, None, None]:
        assert not detect_boundaries(batch, recipe=recipe).any()


@each_recipe
@pytest.mark.parametrize("size", [(0, 3, 5, 5), (1, 3, 1, 9), (2, 1, 3, 2)])
def test_images_smaller_than_the_disc(recipe, size):
    strength = detect_boundaries(torch.rand(size), recipe=recipe)
    assert strength.shape == (size[0], *size[2:])
    assert strength.isfinite().all()


@each_model
def test_bit_depth_and_exposure_do_not_matter(recipe):
    grey = photograph()[:, 1:2]
    expected, hot = detect_boundaries(grey, recipe=recipe), grey / 16
    hot[..., 0, 0] = 1
    for same in grey * 4095 / 65535, 0.5 + grey / 50, 255 * grey, hot, grey.expand(-1, 3, -1, -1):
        assert_alike(detect_boundaries(same, recipe=recipe), expected)


def test_a_speck_on_a_flat_image_is_seen():
    batch = torch.zeros(1, 1, 300, 300)
    batch[..., 100:108, 100:108] = 0.05
    strength = detect_boundaries(batch)[0]
    assert strength.max() > 0.1
    assert strength[96:112, 96:112].count_nonzero() == strength.count_nonzero()


@each_model
def test_batch_autocast_and_precision_change_nothing(device, recipe):
    image = photograph().to(device)
    expected = detect_boundaries(image, recipe=recipe)
    with torch.autocast(device.type, torch.bfloat16):
        together = detect_boundaries(torch.cat([image.flip(3) / 3, image]).requires_grad_(), recipe=recipe)
    assert_alike(together[1:], expected, 0.001)
    assert_close(detect_boundaries(image.double(), recipe=recipe), expected.double())
    assert torch.equal(image, photograph().to(device))


@each_model
def test_tiles_leave_no_seam(monkeypatch, recipe):
    image = torch.cat([photograph().roll(17 * turn, 2) for turn in range(6)], 3).repeat(1, 1, 5, 1)
    whole = detect_boundaries(image, recipe=recipe)
    monkeypatch.setattr(detectors, "TILE", 150)
    assert_alike(detect_boundaries(image, recipe=recipe), whole, 0.0001)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (torch.rand(1, 2, 8, 8), r"1 \(grey\) or 3 \(RGB\) channels, got 2"),
        (torch.rand(1, 8, 8, 3), "channels, got 8"),
        (torch.rand(3, 8, 8), "must have shape"),
        (torch.zeros(1, 8, 8, 3).byte().numpy(), "channels last"),
    ],
)
def test_bad_images(batch, message):
    with pytest.raises((TypeError, ValueError), match=message):
        detect_boundaries(batch)


def test_unknown_recipe():
    with pytest.raises(ValueError, match=r"recipe must be one of 'default'.*got 'gpb'"):
        detect_boundaries(photograph(), recipe="gpb")


def test_fitting_teaches_which_borders_count(device):
    def scene(shift):
        """The border of texture is wanted, and the step in brightness is not."""
        mask = disc(80, 24).roll(shift, 1)
        return crossed_stripes(mask)[0] + 0.8 * (torch.arange(80) > 38 - shift), mask

    images, masks = zip(*map(scene, (-9, 0, 9)), strict=True)
    before = load_boundaries().state_dict()
    detector = fit_boundaries([image.to(device) for image in images], masks, steps=40)
    image, mask = scene(4)
    fitted = best_f(detector(image[None].to(device)), mask, 0.03)
    assert fitted > max(0.9, best_f(detect_boundaries(image[None]), mask, 0.03) + 0.05)
    assert_close(load_boundaries().state_dict(), before)


@pytest.mark.parametrize("model", ["logistic", "network"])
def test_own_recipe_fits_repeats_and_survives_a_file(device, tmp_path, model):
    recipe = BoundaryRecipe((Cue("ab", bins=4, radius=4), Cue(texture="lbp", radius=3)), model)
    image = coloured_disc().to(device)[..., 3:, :-6]
    mask = disc()[3:, :-6].long()
    scribbled = mask.clone()
    scribbled[:20] = 9
    detector, twin = (fit_boundaries(image, [scribbled], recipe=recipe, ignore=9, steps=30) for _ in range(2))
    assert best_f(detector(image), mask) > 0.9
    if device.type == "cpu":
        assert torch.equal(twin(image), detector(image))
    detector.save(tmp_path / "detector")
    assert_close(load_boundaries(tmp_path / "detector").to(device)(image), detector(image))


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ([], "as many"),
        ([disc(50)], r"masks\[0\] must have its image's size"),
        ([disc().float()], "must hold integers"),
        ([torch.zeros(96, 96).long()], "must show a border"),
        ([disc().long() - 1], "must show a border"),
    ],
)
def test_bad_masks(masks, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_boundaries(coloured_disc(), masks)


def test_a_segmenter_is_not_a_detector(tmp_path):
    torchtex.Segmenter(torchtex.Recipe("patches", "mixture"), 1, 2).save(tmp_path / "model")
    with pytest.raises(ValueError, match="not a boundary detector"):
        load_boundaries(tmp_path / "model")


def test_grey_saved_as_rgb_is_grey():
    grey = photograph()[:, :1].repeat(1, 1, 2, 2) + 0.01 * torch.randn(200, 240)
    assert_alike(detect_boundaries(grey.repeat(1, 3, 1, 1)), detect_boundaries(grey), 0)


def test_fits_under_inference_mode_and_from_a_tiny_image():
    with torch.inference_mode():
        image, mask = coloured_disc()[0], disc()
        detector = fit_boundaries([image, image[:, 18:23, 40:43]], [mask, mask[18:23, 40:43]], steps=3)
    assert best_f(detector(image[None]), mask) > 0.9


@pytest.mark.parametrize("side", [90, 97])
def test_one_texture_has_no_border_along_the_edge(side):
    assert detect_boundaries(torch.rand(1, 1, side, side)).max() < 0.22


@pytest.mark.parametrize("kind", ["uint8 array", "uint8 tensor", "uint16 array", "float64 array"])
def test_arrays_and_integers_give_the_same(kind):
    pixels = (255 * photograph()).round().byte()
    batch = {
        "uint8 array": pixels.numpy(),
        "uint8 tensor": pixels,
        "uint16 array": pixels.numpy().astype(">u2") * 257,
        "float64 array": pixels.numpy() / 255,
    }[kind]
    for function in detect_boundaries, load_boundaries(), torchtex.segment_by_boundaries:
        assert_alike(function(batch), function(pixels / 255), 0.001)


def test_fits_arrays_with_missing_pixels():
    image, mask = coloured_disc()[0].numpy(), disc().numpy().copy()
    image[:, :12], mask[:6] = float("nan"), True  # a border where nothing can be seen teaches nothing
    recipe = BoundaryRecipe((Cue("ab", bins=4, radius=4),))
    detector = fit_boundaries([image], [mask], recipe=recipe)
    assert_close(detector.state_dict(), fit_boundaries([image], [disc()], recipe=recipe).state_dict())
    assert best_f(detector(image[None]), disc()) > 0.9
