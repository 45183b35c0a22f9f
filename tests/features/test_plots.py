import io

import numpy as np
import pytest
import torch

from torchtex import LBP, Laws, RingWedge, TextonHistogram, plot_bank, plot_responses


def panels(figure):
    return [axes.images[0].get_array() for axes in figure.axes]


def test_bank_shows_each_kernel():
    bank = Laws(3, learnable=True)
    np.testing.assert_array_equal(panels(plot_bank(bank)), bank.kernels.detach())


def test_a_texture_layer_shows_its_bank():
    layer = TextonHistogram(4)
    np.testing.assert_array_equal(panels(plot_bank(layer)), layer.bank.kernels.detach())


def test_spectrum_of_the_first_wedge_lies_along_the_x_axis():
    gains = panels(plot_bank(RingWedge(rings=1, wedges=2), spectra=True))[1]
    assert np.unravel_index(gains.argmax(), gains.shape)[0] == len(gains) // 2


def test_responses_and_codes_are_drawn_with_titles_as_plain_text():
    codes = LBP()(torch.rand(1, 9, 12))
    figure = plot_responses(codes, titles=[r"$\nonsense$"])
    figure.savefig(io.BytesIO(), format="png")
    np.testing.assert_array_equal(panels(figure), codes[None])
    assert len(plot_responses(torch.rand(1, 3, 5, 5)).axes) == 3


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot_bank(LBP()), "got LBP"),
        (lambda: plot_responses(torch.rand(2, 3, 5, 5)), r"got \(2, 3, 5, 5\)"),
        (lambda: plot_responses(torch.rand(3, 5, 5), titles=["a"]), "each of 3 panels, got 1"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
