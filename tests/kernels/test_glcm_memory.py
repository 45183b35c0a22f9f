import pytest
import torch

from torchtex._kernels.glcm import glcm_reference


def test_triton_programs_reuse_their_counts_when_memory_is_short(monkeypatch):
    glcm_cuda = pytest.importorskip("torchtex._kernels.glcm.cuda")
    monkeypatch.setattr(glcm_cuda, "_LEAST_MEMORY", 0)  # one program for both images
    grey = torch.randint(
        6, (2, 3, 5), dtype=torch.int32, device="cuda" if torch.cuda.is_available() else "cpu"
    )
    arguments = grey, 3, 6, [1, -1], [0, 6, 3, 1, 4], torch.float32
    result = torch.full((2, 5, 3, 5), -7.0, device=grey.device)
    glcm_cuda.glcm_statistics(*arguments, result)
    torch.testing.assert_close(result, glcm_reference(*arguments))
