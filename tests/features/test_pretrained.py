import copy
import hashlib
import pickle
import sys
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import torch
from torch.testing import assert_close

import torchtex
from tests.networks import TINY, need_dinov2, use_weights, write_weights
from torchtex import Pretrained
from torchtex.features import networks
from torchtex.features.windows import WINDOW, in_windows

timm = pytest.importorskip("timm")
pytestmark = pytest.mark.usefixtures("tiny_weights")


def assert_near(actual, expected):
    """To the rounding of bfloat16, in values of unit variance."""
    assert_close(actual, expected, rtol=0, atol=0.15)
    assert (actual - expected).abs().mean() < 0.02


@pytest.mark.parametrize("size", [(1, 1), (40, 41), (73, 42), (130, 64)])
def test_windows_put_each_token_in_its_place_with_weights_that_sum_to_one(size):
    batch = torch.rand(2, 3, *size)
    assert_close(in_windows(lambda squares: squares[..., ::2, ::2], batch, 3, 2), batch[..., ::2, ::2])


def test_windows_fade_into_each_other():
    ramp = torch.arange(52.0).expand(1, 1, WINDOW, -1)
    means = in_windows(lambda squares: squares.mean((2, 3), True).expand_as(squares), ramp, 1, 1)[0, 0, 0]
    assert means[[0, 25, -1]].tolist() == [9.5, 25.5, 41.5]
    assert means.diff().max() == 4


@pytest.mark.parametrize(("name", "block", "side"), [(TINY, 4, 320), ("test_resnet.r160_in1k", 3, 320)])
def test_tokens_are_timms_own(name, block, side, tmp_path, monkeypatch, device):
    use_weights(monkeypatch, path := write_weights(tmp_path / "own.safetensors", name))
    size = {"img_size": side} if name == TINY else {}
    model = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay={"file": str(path)}, **size
    ).eval()
    image = torch.rand(1, 3, side, side)
    mean, spread = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    with torch.no_grad():
        (maps,) = model.forward_intermediates((image - mean) / spread, [block], intermediates_only=True)
    maps = torch.nn.functional.layer_norm(maps.movedim(1, 3), maps.shape[1:2]).movedim(3, 1)
    expected = torch.nn.functional.interpolate(maps, scale_factor=16, mode="bilinear")
    assert_near(Pretrained(name, 16)(image.to(device)).cpu(), expected)


def test_grey_is_colourless_and_other_channels_go_one_after_another():
    module, batch = Pretrained(TINY), torch.rand(2, 2, 21, 30)
    assert torch.equal(module(batch[:, :1]), module(batch[:, :1].expand(-1, 3, -1, -1)))
    assert torch.equal(module(batch), torch.cat([module(batch[:, :1]), module(batch[:, 1:])], 1))
    assert module(batch[:0]).shape == (0, 128, 21, 30)
    assert module(batch[0, :1, :1, :1].double()).dtype == torch.float64


def test_tiles_on_the_grid_give_the_whole():
    module, batch = Pretrained(TINY, 2), torch.rand(1, 1, 50, 333)
    start, reach = 3 * module.grid, module.radius
    tile = module(batch[..., start - reach : 2 * start + reach])[..., reach:-reach]
    assert_near(tile, module(batch)[..., start : 2 * start])


def test_is_a_light_layer_with_gradients():
    state, module = torch.get_rng_state(), Pretrained(TINY)
    batch = torch.full((1, 1, 20, 20), 0.5).tril().requires_grad_()
    (result := module(batch))[:, 0].sum().backward()
    assert batch.grad.abs().sum() > 0
    assert torch.equal(torch.get_rng_state(), state)
    pickled = pickle.dumps(module)
    assert len(pickled) < 2000
    for twin in copy.deepcopy(module), pickle.loads(pickled):
        assert torch.equal(twin(batch), result)


def test_feeds_textons_and_histograms():
    samples = [torch.rand(1, 48, 48) * 0.3, 1 - torch.rand(1, 48, 48) * 0.3]
    recipe = torchtex.Recipe({"name": "pretrained", "network": TINY}, "histogram", textons=4, window=5)
    model = torchtex.fit_samples(samples, recipe=recipe)
    assert model(torch.stack(samples)).float().mean((1, 2)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet18.a1_in1"], "is not one of timm.list_pretrained.*try resnet18.a1_in1k"),
        (["hf-hub:someone/else"], "is not one of"),
        ([3], "network must be the name of a timm model, got 3"),
        ([TINY, 7], "stride must be one of 2, 4, 8, 16, 32, got 7"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Pretrained(*arguments)


def test_images_on_another_scale_are_refused():
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\]"):
        Pretrained(TINY)(255 * torch.rand(1, 1, 9, 9))


@pytest.mark.parametrize("fault", ["cut short", "another network's", "empty"])
def test_a_bad_file_is_named(fault, tiny_weights):
    if fault == "cut short":
        tiny_weights.write_bytes(tiny_weights.read_bytes()[:-100])
    elif fault == "empty":
        tiny_weights.write_bytes((2).to_bytes(8, "little") + b"{}")
    else:
        write_weights(tiny_weights, "test_resnet.r160_in1k")
    with pytest.raises(ValueError, match=r"tiny.safetensors is damaged, or is not the weights of test_vit"):
        Pretrained(TINY)(torch.rand(1, 1, 9, 9))


def test_a_missing_file_is_named(monkeypatch):
    use_weights(monkeypatch, "nowhere.safetensors")
    with pytest.raises(ValueError, match=r"TORCHTEX_WEIGHTS must name a file, got 'nowhere.safetensors'"):
        Pretrained(TINY)


def test_with_no_network_it_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.delenv("TORCHTEX_WEIGHTS")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(
        OSError, match=rf"^could not download.*timm/{TINY}/.* set TORCHTEX_WEIGHTS to that file$"
    ):
        Pretrained(TINY)


def test_a_download_that_is_cut_short_is_not_kept(tiny_weights, monkeypatch, tmp_path):
    hub, whole = pytest.importorskip("huggingface_hub"), tiny_weights.read_bytes()
    digest, cut = hashlib.sha256(whole).hexdigest(), True

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self, size=None):
            self.send_response(200)
            self.send_header("Content-Length", size or len(whole))
            self.send_header("ETag", digest)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD(len(body := whole[:1000] if cut else whole))
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        download = partial(
            hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}", token=False
        )
        monkeypatch.setattr(hub, "hf_hub_download", download)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.delenv("TORCHTEX_WEIGHTS")
        with pytest.raises(OSError, match="could not download"):
            Pretrained(TINY)
        cut = False
        assert Pretrained(TINY).digest == digest
        server.shutdown()
    assert Pretrained(TINY).digest == digest  # from the cache


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    networks.outline.cache_clear()
    with pytest.raises(ValueError, match=r"pip install 'torchtex\[deep\]'"):
        Pretrained()


def test_dinov2_tells_textures_of_one_histogram_apart(monkeypatch):
    from tests.scenes import mosaic

    monkeypatch.delenv("TORCHTEX_WEIGHTS")
    need_dinov2()
    image, truth, samples = mosaic()
    module = Pretrained(stride=16)
    means = torch.stack([module(sample).mean((1, 2)) for sample in samples])
    nearest = torch.cdist(module(image).flatten(1).T, means).argmin(1).view_as(truth)
    assert (nearest == truth).float().mean() > 0.75
