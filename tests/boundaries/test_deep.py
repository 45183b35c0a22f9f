import pytest
import torch

import torchtex
from tests.boundaries.scenes import coloured_disc, crossed_stripes, disc, photograph
from tests.networks import need_dinov2, use_weights
from torchtex.metrics import label_boundaries, score_boundaries


@pytest.fixture
def detector():
    need_dinov2()
    return torchtex.load_boundaries("deep")


def best_f(strength, mask):
    return score_boundaries(strength[0], label_boundaries(mask.long()), tolerance=0.02).scores()["ods"]


def test_finds_borders_of_colour_and_of_texture(detector, device):
    assert detector.recipe == torchtex.BOUNDARY_RECIPES["deep"]
    assert best_f(torchtex.detect_boundaries(coloured_disc().to(device), recipe="deep"), disc()) > 0.9
    assert best_f(detector(crossed_stripes(mask := disc(160, 50))), mask) > 0.8


def test_the_tokens_count(detector):
    guided = detector(photograph(), thin=False)
    detector.network.kernels["project"].zero_()
    assert (detector(photograph(), thin=False) - guided).abs().max() > 0.05


def test_is_fitted_further_and_saved_with_its_digest(detector, tmp_path, monkeypatch):
    before, image = detector.network.kernels["project"].clone(), coloured_disc()
    fitted = torchtex.fit_boundaries(image, [disc().long()], steps=2, pretrained=detector)
    assert torch.equal(detector.network.kernels["project"], before)
    assert not torch.equal(fitted.network.kernels["project"], before)
    fitted.save(path := tmp_path / "own.safetensors")
    assert torch.equal(torchtex.load_boundaries(path)(image), fitted(image))
    use_weights(monkeypatch, path)
    with pytest.raises(ValueError, match="needs the weights of vit_small"):
        torchtex.load_boundaries("deep")
