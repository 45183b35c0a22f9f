import pytest
import torch

import torchtex
from tests.scenes import disc, grain, right


@pytest.fixture(scope="session")
def model():
    torch.manual_seed(0)
    recipe = torchtex.Recipe({"name": "patches", "size": 3}, "mixture", "expansion", window=3, components=1)
    model = torchtex.fit([grain(disc())], [85 * disc()], recipe=recipe)
    # Comparing its labels would show little if they were all one class.
    assert right(model, grain(disc(48, 48)), 85 * disc(48, 48)) > 0.85
    return model


@pytest.fixture(scope="session")
def default_model():
    torch.manual_seed(0)
    return torchtex.fit_samples([grain(torch.zeros(96, 96)), grain(torch.ones(96, 96))])


@pytest.fixture(params=["one process", "workers"])
def as_if_on_a_gpu(request, monkeypatch):
    """Options for a run whose batches go through the thread that feeds a device."""
    monkeypatch.setattr("torchtex.runs.run._gpu", lambda _: torch.device("cpu"))
    return {"workers": 2 * (request.param == "workers")}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
