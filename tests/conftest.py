import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton kernels then run on CPU tensors

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def tiny_weights(tmp_path, monkeypatch):
    """Random weights for a tiny network, in the file that the user names."""
    from tests.networks import use_weights, write_weights

    use_weights(monkeypatch, path := write_weights(tmp_path / "tiny.safetensors"))
    return path
