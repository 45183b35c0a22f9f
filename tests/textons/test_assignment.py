import pytest
import torch
from torch.testing import assert_close

import torchtex


def test_nearest_centre_with_ties_to_the_lowest(device):
    features = torch.tensor([0.0, 0.5, 0.6, 9.0], device=device).view(1, 1, 2, 2)
    centres = torch.tensor([[1.0], [0.0], [1.0]], device=device)
    assert torchtex.assign_textons(features, centres).tolist() == [[[1, 0], [0, 0]]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_matches_exact_distances_under_autocast(device, dtype):
    features, centres = torch.randn(2, 10, 50, 61).to(device, dtype), torch.randn(33, 10).to(device, dtype)
    expected = torch.cdist(features.movedim(1, -1).double(), centres.double()).argmin(-1)
    with torch.autocast(device.type, torch.bfloat16):
        assert torch.equal(torchtex.assign_textons(features.requires_grad_(), centres), expected)


def test_soft_assignment_by_hand_and_in_the_cold(device):
    features, centres = torch.randn(2, 3, 9, 8, device=device), torch.randn(5, 3, device=device)
    distances = (features[:, None] - centres[:, :, None, None]).square().sum(2)
    assert_close(torchtex.SoftTextons(centres, 2.0)(features), (-distances / 2).softmax(1))
    hard = torch.nn.functional.one_hot(torchtex.assign_textons(features, centres), 5).movedim(-1, 1)
    assert_close(torchtex.soft_assign_textons(features, centres, 1e-5), hard.float())


@pytest.mark.parametrize(
    ("features", "centres", "message"),
    [
        (torch.ones(3, 4, 4), torch.ones(2, 3), r"features must have shape \(B, D, H, W\), got \(3, 4, 4\)"),
        (
            torch.ones(1, 3, 4, 4).byte(),
            torch.ones(2, 3),
            r"got torch.uint8; convert it with .float\(\) / 255",
        ),
        (torch.ones(1, 3, 4, 4), torch.ones(2, 4), r"centres must have shape \(K, 3\).*got \(2, 4\)"),
        (torch.ones(1, 3, 4, 4), torch.ones(0, 3), r"centres.*got \(0, 3\)"),
        (torch.ones(1, 1, 4, 4), torch.tensor([[0.0], [torch.nan]]), "centres must be finite, got nan"),
    ],
)
def test_refuses(features, centres, message):
    with pytest.raises((TypeError, ValueError), match=message):
        torchtex.assign_textons(features, centres)
