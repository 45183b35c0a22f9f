import pytest
import torch
from torch.testing import assert_close

import torchtex
from torchtex.metrics import matched_accuracy


def blobs(count):
    centres = 10 * torch.eye(6)[:count]
    return centres.repeat_interleave(100, 0) + torch.randn(100 * count, 6), centres


def quarters(y=32, x=32):
    return 2 * (torch.arange(64)[:, None] >= y) + (torch.arange(64) >= x)


@pytest.mark.parametrize("find", [torchtex.fuzzy_cmeans, torchtex.square_error_clusters])
@pytest.mark.parametrize("count", [2, 5])
def test_the_indices_choose_the_count(device, find, count):
    points, centres = blobs(count)
    found = find(points.to(device)).cpu()
    assert len(found) == count
    assert torch.cdist(centres, found).amin(1).max() < 0.6


def test_the_knee_comes_before_a_cluster_is_split_by_its_noise():
    noise = torch.randn(400, 4, generator=torch.Generator().manual_seed(0))
    points = 4 * torch.eye(4)[:2].repeat_interleave(200, 0) + noise
    assert len(torchtex.square_error_clusters(points)) == 2


def test_fuzzy_centres_are_the_means_weighted_by_squared_membership():
    points = torch.randn(200, 2)
    centres = torchtex.fuzzy_cmeans(points, 3, iterations=500)
    distances = torch.cdist(centres, points).square()
    weights = (distances[:, None] / distances).sum(1) ** -2
    assert_close(centres, weights @ points / weights.sum(1, keepdim=True), atol=2e-3, rtol=0)


def test_the_indices_by_hand():
    points, centres = torch.tensor([[0.0], [1.0], [2.0]]), torch.tensor([[0.0], [2.0]])
    assert torchtex.xie_beni(points, centres) == pytest.approx(2 * 0.25 / 3 / 4)
    assert torchtex.xie_beni(points, centres * 0) == torch.inf
    # Pair distances 1, 2, 1 against 0, 2, 2.
    assert torchtex.modified_hubert(points, centres) == pytest.approx(0.5)


@pytest.mark.parametrize("regions", [None, 4])
def test_split_and_merge_follows_borders_off_the_tree(device, regions):
    truth = quarters(20, 44)[:61]
    features = (3 * truth + 0.1 * torch.randn(2, 61, 64)).to(device)
    assert matched_accuracy(torchtex.split_and_merge(features, 1.0, regions).cpu(), truth) == 1
    assert not torchtex.split_and_merge(features, 20.0).any()


def test_the_edge_cut_moves_borders_on_to_edges(device):
    gradients = torch.zeros(2, 64, 64)
    gradients[0, :, 34:36] = gradients[1, 28:30] = 1
    labels = torchtex.edge_cut(5 * quarters().to(device), gradients.to(device), 15)
    assert (labels.cpu() != 5 * quarters(29, 35)).sum() <= 4


def test_the_edge_cut_claims_every_pixel_and_keeps_its_seeds():
    labels = quarters()
    labels[10:13, 10:13] = 4  # too small for a seed
    for gradients in torch.zeros(2, 64, 64), torch.rand(2, 64, 64):
        cut = torchtex.edge_cut(labels, gradients, 15)
        assert cut.unique().tolist() == [0, 1, 2, 3]
        assert torch.equal(cut[40:, 40:], labels[40:, 40:])
    with pytest.raises(ValueError, match="gradients must be finite"):
        torchtex.edge_cut(labels, gradients * torch.nan, 15)


def test_connected_regions_part_a_class_and_absorb_specks(device):
    labels = torch.tensor([0, 1, 1, 0])[quarters()]
    labels[5, 5] = 1
    assert torch.equal(torchtex.connected_regions(labels.to(device)).cpu(), quarters())


@pytest.mark.parametrize("channels", [1, 3])
def test_borders_follow_colour_by_a_pixel_a_round(device, channels):
    colours = torch.tensor([[0.0, 0, 0], [0.3, 1, 0], [0.6, 0, 1], [1, 1, 1]])[:, :channels]
    image = 255 * colours[quarters(x=35)].movedim(2, 0).to(device)
    for rounds, x in (1, 33), (4, 35):
        assert torch.equal(
            torchtex.refine_by_colour(quarters().to(device), image, rounds).cpu(), quarters(x=x)
        )
