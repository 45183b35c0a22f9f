import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch

import torchtex
from tests.networks import TINY, need_dinov2, use_weights, write_weights
from tests.scenes import disc, grain, mosaic, photographs, right
from torchtex.cli import main
from torchtex.costs import scorer
from torchtex.cues.bands import Bands
from torchtex.cues.tokens import zoomed
from torchtex.features.networks import weights_digest

RECIPE = replace(torchtex.RECIPES["deep"], network=TINY)
TRUTH = disc()


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(scope="module")
def fitted(weights):
    with pytest.MonkeyPatch.context() as patch:
        use_weights(patch, weights)
        torch.manual_seed(0)
        return torchtex.fit([grain(TRUTH)], [TRUTH], recipe=RECIPE)


@pytest.fixture
def model(fitted, weights, monkeypatch):
    use_weights(monkeypatch, weights)
    return fitted


def test_labels_and_missing_pixels(model, device):
    image, model = grain(TRUTH).to(device), copy.deepcopy(model).to(device)
    assert right(model, image, TRUTH) > 0.93
    image[:, :9] = torch.nan
    labels = model(image[None])[0].cpu()
    assert (labels[:9] == -1).all()
    assert (labels == TRUTH)[9:].float().mean() > 0.93
    assert model(image[None, :, -1:, :3]).shape == (1, 1, 3)


def test_the_costs_rest_on_the_tokens(model, tmp_path, monkeypatch):
    batch, other = grain(TRUTH)[None], copy.deepcopy(model)
    before = model.costs(batch)
    use_weights(monkeypatch, write_weights(tmp_path / "other.safetensors", seed=1))
    other.scorer.cues.sources[-1].descriptor.digest = weights_digest(TINY)
    assert (other.costs(batch) - before).abs().mean() > 0.01


@pytest.mark.parametrize("channels", [2, 3, 20])
def test_any_bands_on_any_scale(channels, tiny_weights):
    def image():
        return 3000 * (grain(TRUTH) + 0.05 * torch.rand(channels, *TRUTH.shape))

    assert right(torchtex.fit([image()], [TRUTH], recipe=RECIPE), image(), TRUTH) > 0.9


def test_the_network_sees_true_colours_and_bright_stays_bright():
    images = torch.rand(1, 5, 40, 40) * 0.2 + torch.rand(1, 1, 40, 40)
    for channels in 1, 3, 5:
        (bands := Bands(channels, 16)).fit([batch := images[:, :channels]])
        picture = bands.to_rgb(bands(batch))
        shown, true = (picture, batch) if channels == 3 else (picture.mean(1), batch.mean(1))
        assert torch.corrcoef(torch.stack([shown.flatten(), true.flatten()]))[0, 1] > 0.99
        assert 0.8 < picture.std() < 1.3


def test_a_saved_model_holds_a_digest_and_not_the_weights(model, weights, tmp_path, monkeypatch):
    model.save(path := tmp_path / "model.safetensors")
    assert path.stat().st_size < weights.stat().st_size / 10
    batch = grain(TRUTH)[None]
    for twin in torchtex.load(path), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert torch.equal(twin.costs(batch), model.costs(batch))
    use_weights(monkeypatch, write_weights(tmp_path / "other.safetensors", seed=1))
    with pytest.raises(ValueError, match=r"whose SHA-256 is \w{64}, but .*other.safetensors has \w{64}; set"):
        torchtex.load(path)


def test_tiles_leave_no_seam(model, monkeypatch):
    batch = grain(disc(64, 1500))[None]
    whole = model.costs(batch)
    monkeypatch.setattr(scorer, "CPU_FLOATS", 64 * 900 * model.scorer.floats_a_pixel)
    assert (model.costs(batch) - whole).abs().max() < 0.1


def test_the_commands(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, pixels in ("images", grain(TRUTH)[0]), ("masks", TRUTH.byte()), ("new", grain(TRUTH)[0]):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(f"{folder}/a.tif", pixels.numpy())
    options = ["--recipe", "deep", "--network", TINY]
    assert main(["fit", "--images", "images", "--masks", "masks", "-o", "model.safetensors", *options]) == 0
    assert main(["segment", "new", "--model", "model.safetensors", "-o", "labels"]) == 0
    assert (torchtex.read_mask("labels/a.png") == TRUTH).float().mean() > 0.93
    options = ["--descriptor", "pretrained", "--set", f"network={TINY}", "--format", "npy"]
    assert main(["features", "new", "-o", "features", *options]) == 0
    assert np.load("features/a.npy").shape == (64, *TRUTH.shape)


def test_a_trainer_takes_it(tiny_weights):
    model = torchtex.Trainer([grain(TRUTH)], recipe=RECIPE).update([TRUTH])
    assert right(model, grain(TRUTH), TRUTH) > 0.93


def test_a_network_needs_the_context_score():
    with pytest.raises(ValueError, match="with a network, score must be one of 'context'"):
        replace(RECIPE, score="histogram")


def test_dinov2_from_samples():
    need_dinov2()
    image, truth, samples = mosaic()
    assert right(torchtex.fit_samples(samples, recipe="deep"), image, truth) > 0.93


def test_clusters(tiny_weights):
    labels = torchtex.cluster(grain(TRUTH)[None], 2, recipe=RECIPE)[0]
    assert torchtex.metrics.matched_accuracy(labels, TRUTH) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_dinov2_chooses_the_count(seed):
    need_dinov2()
    image, truth, _ = torchtex.datasets.make_mosaic(photographs(), sample_size=128, equalise=True, seed=seed)
    labels = torchtex.cluster(image[None], recipe="deep", seed=seed)[0]
    assert labels.max() == 2
    assert torchtex.metrics.matched_accuracy(labels, truth) > 0.9


def test_clustering_needs_the_weights(monkeypatch):
    pytest.importorskip("timm")
    use_weights(monkeypatch, "nowhere.safetensors")
    with pytest.raises(ValueError, match="TORCHTEX_WEIGHTS must name a file"):
        torchtex.cluster(grain(TRUTH)[None], recipe="deep")


def test_another_view_borrows_tokens_from_the_same_places():
    def places(height, width):
        """Each token's centre, as shares of the image's sides."""
        down, across = ((8 * torch.arange(-(-side // 32) * 4) + 4) / side for side in (height, width))
        return torch.stack(torch.meshgrid(down, across, indexing="ij"))[None]

    found = zoomed(places(100, 200), (100, 200), (78, 156))
    torch.testing.assert_close(found[..., :9, :19], places(78, 156)[..., :9, :19])
