import io

import numpy as np
import pytest
import torch

from torchtex.metrics import confusion_matrix, score_boundaries, score_regions
from torchtex.plots.scores import plot_confusion, plot_hoover, plot_precision_recall

AWKWARD = r"_cost $\nope$"


def test_precision_recall_shows_the_curve_over_lines_of_equal_f():
    counts = score_boundaries(torch.rand(30, 30), torch.eye(30, dtype=torch.bool), thresholds=5)
    figure = plot_precision_recall({AWKWARD: counts})
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    recall, precision = axes.lines[4].get_data()
    assert 2 * recall * precision / (recall + precision) == pytest.approx(0.5)
    assert (axes.lines[9].get_ydata() == counts.curves()["precision"]).all()
    assert axes.get_legend().get_texts()[0].get_text().endswith(AWKWARD)


def test_hoover_has_a_panel_per_kind():
    counts = score_regions(torch.arange(20)[None] // 12, torch.arange(20)[None] // 10)
    panels = plot_hoover(counts).axes
    assert [axes.get_title() for axes in panels][::3] == ["Correct", "Missed"]
    assert panels[0].lines[0].get_ydata()[[0, -1]].tolist() == [1, 0]


def test_confusion_rows_are_true_classes_in_percent():
    confusion = confusion_matrix(torch.tensor([[0, 5, 5, 5, 5]]), torch.tensor([[0, 0, 0, 0, 5]]))
    figure = plot_confusion(confusion, {5: AWKWARD})
    figure.savefig(io.BytesIO())
    assert np.array(figure.axes[0].images[0].get_array()).tolist() == [[25, 75], [0, 100]]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["0", AWKWARD]
