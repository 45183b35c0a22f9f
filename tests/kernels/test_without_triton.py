"""Where Triton is installed but cannot work, the references serve."""

import pytest
import torch

from tests.kernels.cases import CASES
from torchtex._kernels.dispatch import triton_works

cuda = pytest.importorskip("torchtex._kernels.cuda")


@pytest.fixture(autouse=True)
def undecided():
    triton_works.cache_clear()
    yield
    triton_works.cache_clear()


@pytest.fixture(params=["C compiler", "ROCm"])
def cause(request, monkeypatch):
    def fail(device):
        raise RuntimeError("Failed to find C compiler.\nPlease specify one.")

    if request.param == "ROCm":
        monkeypatch.setattr(torch.version, "hip", "6.4")
    else:
        monkeypatch.setattr(cuda, "launch_trial", fail)
    return request.param


def test_the_cause_is_said_once(cause):
    with pytest.warns(UserWarning, match=cause) as warnings:
        assert [triton_works(torch.device("cuda", 0)) for _ in range(3)] == [False] * 3
    assert len(warnings) == 1


def test_the_trial_passes_where_kernels_run():
    assert triton_works(torch.device("cuda:0" if torch.cuda.is_available() else "cpu"))


@pytest.mark.parametrize("case", {case.name: case for case in CASES if case.has_triton}.values(), ids=str)
@pytest.mark.filterwarnings("ignore:torchtex runs")
def test_the_reference_serves(case, cause, device):
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    result = case.operator.redispatch(keys, *case.arguments(device))
    torch.testing.assert_close(
        result.cpu(), case.reference(*case.arguments("cpu")), rtol=1e-4, atol=1e-4, equal_nan=True
    )
