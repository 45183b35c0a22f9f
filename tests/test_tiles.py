import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d, max_pool2d

from torchtex._tiles import tiles
from torchtex.features.tiling import in_tiles


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 7), st.integers(0, 5)), min_size=1, max_size=3))
def test_cores_cover_the_whole_once_and_lie_where_they_say(axes):
    shape, sides, halos = zip(*axes, strict=True)
    whole, visits = torch.rand(shape), torch.zeros(shape)
    for core, padded, inner in tiles(shape, sides, halos):
        visits[core] += 1
        assert torch.equal(whole[padded][inner], whole[core])
    assert visits.eq(1).all()


@given(
    st.integers(1, 5), st.integers(1, 70), st.integers(1, 70), st.integers(1, 3000), st.sampled_from([1, 2])
)
def test_tiles_give_the_result_of_the_whole(count, height, width, pixels, stride):
    def compute(batch):
        return avg_pool2d(max_pool2d(batch, 7, 1, 3), stride, ceil_mode=True)

    batch = torch.rand(count, 2, height, width)
    assert torch.equal(in_tiles(compute, batch, pixels, 3, 4, stride), compute(batch))
