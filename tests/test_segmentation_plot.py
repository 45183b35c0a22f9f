import numpy as np
import pytest
import torch

from torchtex import plot_segmentation
from torchtex.plots.segmentation import rendered


def tints(*labels, **options):
    figure = plot_segmentation(torch.rand(1, 1, len(labels)), torch.tensor([labels]), **options)
    return figure.axes[-1].images[-1].get_array()[0].tolist()


def test_a_label_keeps_its_tint_when_others_are_missing():
    assert tints(2, 12) == [tints(0, 1, 2)[2], tints(3, 12)[1]]


@pytest.mark.parametrize("values", [(0, 85, 170, 255), torch.tensor([0, 85, 170, 255])])
def test_values_keep_the_tints_of_large_labels(values):
    assert tints(170, 255, values=values) == tints(0, 85, 170, 255)[2:]


def test_strokes_are_solid_and_regions_show_their_texture():
    assert tints(1, *[-1] * 9)[0][3] == 255
    assert tints(1, -1)[0][3] == 128


def test_a_batch_of_one_is_drawn_and_a_larger_one_is_refused():
    batch, labels = torch.rand(2, 1, 4, 4), torch.randint(3, (2, 4, 4))
    single = rendered(plot_segmentation(batch[0], labels[0]))
    np.testing.assert_array_equal(rendered(plot_segmentation(batch[:1], labels[:1])), single)
    with pytest.raises(ValueError, match=r"labels .* got \(2, 4, 4\)"):
        plot_segmentation(batch[0], labels)


@pytest.mark.parametrize("values", [range(20), (0, 20, 0xFF0000)])
def test_classes_differ_and_unlabelled_is_clear(values):
    clear, *others = tints(-1, *values)
    assert clear[3] == 0
    assert len({tuple(tint) for tint in others if tint[3]}) == len(values)


def test_key_names_the_values():
    figure = plot_segmentation(torch.rand(1, 1, 3), torch.tensor([[255, -1, 7]]))
    assert [text.get_text() for text in figure.axes[-1].get_legend().get_texts()] == ["7", "255"]


def test_colour_is_shown_on_any_scale():
    image = torch.tensor([4000.0, 2000, 0]).view(3, 1, 1)
    figure = plot_segmentation(image, torch.zeros(1, 1, dtype=torch.int64))
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), [[[1, 0.5, 0]]])


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("value", [0.3, torch.nan, torch.inf])
@pytest.mark.filterwarnings("error")
def test_flat_or_missing_images_with_no_labels_are_drawn(channels, value):
    figure = plot_segmentation(torch.full((channels, 4, 4), value), torch.full((4, 4), -1))
    assert rendered(figure).shape == (400, 900, 3)
