from itertools import pairwise

import pytest
import torch
from skimage.measure import label
from torch.nn.functional import pad

from tests.boundaries.scenes import coloured_disc, disc, photograph
from torchtex import region_hierarchy, segment_by_boundaries
from torchtex.metrics import matched_accuracy

STEPS = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)


def test_weak_borders_go_first():
    strength = torch.zeros(9, 30)
    strength[:, 10], strength[:, 20] = 0.8, 0.3
    hierarchy = region_hierarchy(strength)
    assert hierarchy.heights.tolist() == pytest.approx([0.3, 0.8])
    cuts = [hierarchy.cut(threshold=level)[0, 5::10].tolist() for level in (0.2, 0.5, 0.9)]
    assert cuts == [[0, 1, 2], [0, 1, 1], [0, 0, 0]]


def test_a_gap_does_not_open_a_strong_border():
    strength = torch.zeros(20, 21)
    strength[:, 10] = 0.9
    strength[8:10, 10] = 0.1
    assert region_hierarchy(strength).heights.tolist() == pytest.approx([0.82], abs=0.03)


def test_cuts_are_nested_connected_and_as_many_as_asked():
    hierarchy, counts = region_hierarchy(torch.rand(40, 50)), (60, 17, 2, 1)
    cuts = [hierarchy.cut(regions=count) for count in counts]
    for labels, count in zip(cuts, counts, strict=True):
        assert labels.unique().tolist() == list(range(count))
        assert label(labels.numpy() + 1, connectivity=1).max() == count
    for fine, coarse in pairwise(cuts):
        assert len((fine * 100 + coarse).unique()) == len(fine.unique())
    assert torch.equal(hierarchy.cut(regions=10**6), hierarchy.basins)


@pytest.mark.parametrize("cut", [{}, {"regions": 2}, {"threshold": 0.3}])
def test_finds_a_disc(device, cut):
    labels = segment_by_boundaries(coloured_disc().to(device), **cut)
    assert (labels.dtype, labels.device.type) == (torch.int64, device.type)
    assert matched_accuracy(labels[0].cpu(), disc().long()) > 0.98


def test_each_image_stands_alone():
    batch = torch.cat([torch.ones(1, 3, 100, 120), photograph()])
    flat, busy = segment_by_boundaries(batch, regions=5)
    assert not flat.any()
    assert torch.equal(busy, segment_by_boundaries(photograph(), regions=5)[0])
    assert segment_by_boundaries(batch[:0]).shape == (0, 100, 120)
    assert segment_by_boundaries(batch[..., :1, :1]).tolist() == [[[0]], [[0]]]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"threshold": 0.2, "regions": 3}, "not both"),
        ({"regions": 0}, "at least 1"),
        ({"threshold": 2}, "got 2"),
    ],
)
def test_bad_cuts(cut, message):
    with pytest.raises(ValueError, match=message):
        segment_by_boundaries(photograph(), **cut)


def test_each_pixel_drains_to_its_lowest_neighbour_and_each_minimum_has_a_basin():
    strength = 0.1 + 0.8 * torch.randperm(1200).view(30, 40) / 1200
    basins = region_hierarchy(strength).basins
    heights, labels = (
        torch.stack([pad(maps, [1] * 4, value=9).roll(shift, (0, 1))[1:-1, 1:-1] for shift in STEPS])
        for maps in (strength, basins)
    )
    lowest = heights.argmin(0, keepdim=True)
    assert torch.equal(labels.gather(0, lowest)[0], basins)
    assert basins[lowest[0] == 0].tolist() == list(range(basins.max() + 1))


def test_level_ground_drains_to_its_nearest_outlet():
    strength = torch.tensor([[0.1, 0.1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.2]]).repeat(3, 1)
    assert region_hierarchy(strength).basins.tolist() == [[0, 0, 0, 0, 0, 1, 1, 1, 1]] * 3
