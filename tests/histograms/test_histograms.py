import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.filters.rank import windowed_histogram
from torch.testing import assert_close

import torchtex


def counted(codes, bins, window):
    """Every window counted on its own."""
    result = torch.empty(bins, *codes.shape)
    for y, x in np.ndindex(codes.shape):
        inside = codes[
            max(y - window // 2, 0) : y + (window + 1) // 2, max(x - window // 2, 0) : x + (window + 1) // 2
        ]
        result[:, y, x] = inside.flatten().bincount(minlength=bins) / inside.numel()
    return result


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 20), st.integers(1, 20))
def test_windows_of_any_size_against_counting(height, width, bins, window):
    torch.manual_seed(0)
    codes, models = torch.randint(bins, (height, width)), torch.rand(3, bins).round()
    models /= models.sum(1, keepdim=True).clamp(min=1)
    histograms = counted(codes, bins, window)
    assert_close(torchtex.local_histogram(codes[None], bins, window)[0], histograms)
    each = models[:, :, None, None]
    chi2 = ((histograms - each).square() / (histograms + each)).nansum(1) / 2
    assert_close(torchtex.window_distance(codes[None], models, window)[0], chi2)
    assert_close(torchtex.histogram_distance(histograms[None], models)[0], chi2)


def test_local_histogram_matches_scikit_image(device):
    codes = torch.randint(12, (90, 141), dtype=torch.uint8)
    expected = torch.from_numpy(windowed_histogram(codes.numpy(), np.ones((25, 25)), n_bins=12))
    assert_close(
        torchtex.local_histogram(codes[None].to(device), 12, 25)[0].cpu(), expected.movedim(2, 0).float()
    )


def test_an_even_window_reaches_further_up_and_left():
    assert torchtex.local_histogram(torch.tensor([[[1, 0, 0]]]), 2, 2)[0, 1].tolist() == [[1, 0.5, 0]]


def test_global_histogram(device):
    codes = torch.tensor([[[0, 2], [2, 2]], [[1, 1], [1, 1]]], device=device)
    assert torchtex.global_histogram(codes, 3).tolist() == [[0.25, 0, 0.75], [0, 1, 0]]


@pytest.mark.parametrize("bins", [7, 64, 1100])
def test_quadratic_form_by_its_definition(device, bins):
    codes, models = torch.randint(bins, (2, 70, 45), device=device), torch.rand(3, bins, device=device)
    models /= models.sum(1, keepdim=True)
    similarity = torchtex.texton_similarity(torch.randn(bins, 2, device=device))
    difference = torchtex.local_histogram(codes, bins, 9).movedim(1, -1)[:, None] - models[:, None, None]
    expected = (difference @ similarity * difference).sum(-1).sqrt()
    assert_close(torchtex.window_distance(codes, models, 9, "quadratic", similarity=similarity), expected)
    histograms = torchtex.local_histogram(codes, bins, 9)
    assert_close(
        torchtex.histogram_distance(histograms, models, "quadratic", similarity=similarity), expected
    )
    assert_close(torchtex.window_distance(codes, models, 9, "quadratic"), difference.norm(dim=-1))


def test_several_models_give_the_nearest(device):
    codes, models = torch.randint(5, (1, 20, 20), device=device), torch.rand(2, 3, 5, device=device) / 3
    each = torchtex.window_distance(codes, models.flatten(0, 1), 5).unflatten(1, (2, 3))
    assert_close(torchtex.window_distance(codes, models, 5), each.amin(2))


@pytest.mark.parametrize("metric", ["chi2", "quadratic"])
def test_distances_have_gradients_even_at_zero(metric):
    histograms, models = (
        torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 4, 3), (3, 4)]
    )
    assert torch.autograd.gradcheck(
        lambda *pair: torchtex.histogram_distance(*pair, metric), (histograms, models)
    )
    same = torch.tensor([[1.0, 0.0]], requires_grad=True)
    torchtex.histogram_distance(same, same.detach(), metric).sum().backward()
    assert same.grad.tolist() == [[0, 0]]


def test_the_three_kinds_of_class_histogram():
    one = torchtex.one_histogram([torch.tensor([0, 0, 0, 1]), torch.tensor([1])], 2)
    assert one.tolist() == [[[0.75, 0.25]], [[0, 1]]]
    border = torch.tensor([[[0.75, 0.25], [0.525, 0.475]], [[0.225, 0.775], [0, 1]]])
    assert_close(torchtex.border_histograms(one[:, 0]), border)
    windows = torch.tensor([[1.0, 0], [0.8, 0.2], [0, 1]])
    several = torchtex.several_histograms([windows], 2)[0]
    assert_close(several[several[:, 0].argsort()], torch.tensor([[0, 1], [0.9, 0.1]]))


CODES, MODELS = torch.tensor([[[0, 1]]]), torch.eye(2)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((CODES.float(), MODELS, 3), {}, "codes must hold integers, got torch.float32"),
        ((CODES[0], MODELS, 3), {}, r"codes must have shape \(B, H, W\), got \(1, 2\)"),
        ((CODES + 1, MODELS, 3), {}, "codes must be from 0 to 1, got 1 to 2"),
        ((CODES - 1, MODELS, 3), {}, "codes must be from 0 to 1, got -1 to 0"),
        ((CODES, -MODELS, 3), {}, "models must be finite and not negative, got -1"),
        ((CODES, MODELS / 0, 3), {}, "models must be finite and not negative, got nan"),
        ((CODES, MODELS, 0), {}, "window must be from 1 to .*, got 0"),
        ((CODES, MODELS, 2.5), {}, "window must be an integer, got 2.5"),
        ((CODES, MODELS, 3, "cosine"), {}, "metric must be one of .*, got 'cosine'"),
        (
            (CODES, MODELS, 3),
            {"similarity": MODELS},
            "similarity is for metric 'quadratic', got metric 'chi2'",
        ),
        ((CODES, MODELS, 3, "quadratic"), {"similarity": 1 - MODELS}, "similarity must .* got eigenvalue -1"),
    ],
)
def test_refuses(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        torchtex.window_distance(*arguments, **options)
