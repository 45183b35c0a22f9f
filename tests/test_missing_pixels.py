"""A hole comes out empty, and changes little around it."""

import pytest
import torch

import torchtex
from tests.scenes import disc, grain
from torchtex.features.missing import fill_missing

HOLE = torch.zeros(192, 192, dtype=torch.bool)
HOLE[:70, :60] = HOLE[100:108] = HOLE[150, 150] = True


def test_a_hole_borrows_whole_pixels_from_nearby():
    batch = torch.arange(300.0).expand(1, 2, 1, 300).clone()
    batch[0, 1, 0, 70:] = torch.inf
    filled = fill_missing(batch, -1.0)[0, :, 0]
    assert torch.equal(filled[0], filled[1])
    assert filled[0, [69, 70, 71, 74, 86, 133, 134]].tolist() == [69, 69, 67, 58, 22, 69, -1]


@pytest.mark.parametrize("recipe", ["default", "haddad-brodatz-L4"])
def test_a_hole_is_not_taken_for_a_flat_class(recipe, device):
    rough = grain(torch.zeros(192, 192)).to(device)
    model = torchtex.fit_samples([rough, rough.mean() + 0.01 * torch.randn_like(rough)], recipe=recipe)
    assert torch.equal(model(rough.masked_fill(HOLE.to(device), torch.nan)[None])[0].cpu(), -HOLE.long())


def test_a_hole_has_no_boundary():
    truth = disc(192, 192)
    image = (0.3 + 0.4 * truth + 0.03 * torch.randn(192, 192))[None, None]
    whole, holed = (
        torchtex.detect_boundaries(batch)[0] for batch in (image, image.masked_fill(HOLE, torch.nan))
    )
    near_the_disc = torch.nn.functional.max_pool2d(whole[None], 17, 1, 8)[0] > 0.3
    assert not holed[HOLE].any()
    assert holed[~near_the_disc].max() < 0.2 < holed.max()
