"""Stand-ins for pretrained networks, so that few tests need a download."""

import pytest
import torch
from safetensors.torch import save_file

import torchtex
from torchtex.features.networks import WEIGHTS_VARIABLE, weights_digest
from torchtex.features.registry import DINOV2

BANKS = [name for name in torchtex.DESCRIPTORS if name != "pretrained"]  # those that need no weights
TINY = "test_vit.r160_in1k"  # six blocks of 64 values


def write_weights(path, name=TINY, seed=0):
    timm = pytest.importorskip("timm")
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        save_file(timm.create_model(name).state_dict(), path)
    return path


def use_weights(monkeypatch, path):
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(path))


def need_dinov2():
    try:
        weights_digest(DINOV2)
    except (ValueError, OSError) as error:
        pytest.skip(f"needs DINOv2's weights: {error}")
