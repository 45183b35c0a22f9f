import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.testing import assert_close

from torchtex import apply_filters, gaussian_blur, local_energy
from torchtex.features.filtering import reflect_pad, response_norms, window_mean

sides, taps = st.integers(1, 40), st.integers(1, 12)


def by_scipy(image, kernel):
    """NumPy mirrors, since SciPy's own mirror goes wrong on images smaller than the kernel."""
    rim = max(kernel.shape)
    padded = np.pad(image.double().numpy(), rim, mode="reflect")
    return torch.from_numpy(ndimage.correlate(padded, kernel.double().numpy())[rim:-rim, rim:-rim]).float()


@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
@pytest.mark.parametrize("gradients", [False, True])
@given(height=sides, width=sides, tall=taps, wide=taps)
def test_every_method_matches_scipy(method, gradients, height, width, tall, wide):
    image, columns, rows = torch.rand(height, width), torch.randn(3, tall), torch.randn(3, wide)
    expected = torch.stack([by_scipy(image, torch.outer(*pair)) for pair in zip(columns, rows, strict=True)])
    result = apply_filters(image[None, None].requires_grad_(gradients), (columns, rows), method)
    assert_close(result[0], expected, rtol=0, atol=5e-5)


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("size", [3, 25, 49])
def test_many_tiles_match_opencv(device, method, size):
    batch, kernels = torch.rand(1, 2, 257, 563), torch.randn(3, size, size) / size
    expected = [cv2.filter2D(plane, -1, kernel) for plane in batch[0].numpy() for kernel in kernels.numpy()]
    result = apply_filters(batch.to(device), kernels.to(device), method)
    assert_close(result[0].cpu(), torch.from_numpy(np.stack(expected)), rtol=0, atol=2e-5)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
@pytest.mark.parametrize("gradients", [False, True])
def test_a_missing_pixel_spoils_only_what_it_reaches(device, method, gradients):
    clean, pair = torch.rand(1, 1, 30, 30, device=device), tuple(torch.rand(2, 2, 7, device=device))
    holed = clean.clone()
    holed[..., 10, 20] = torch.nan
    expected = apply_filters(clean, pair, method)
    expected[..., 7:14, 17:24] = torch.nan
    assert_close(apply_filters(holed.requires_grad_(gradients), pair, method), expected, equal_nan=True)


@pytest.mark.parametrize(("group", "order"), [(1, 2), (2, 2), (3, math.inf), (6, math.inf), (2, 1)])
def test_response_norms(device, group, order):
    batch, kernels = torch.rand(2, 2, 70, 131, device=device), torch.randn(12, 9, 11, device=device) / 10
    expected = apply_filters(batch, kernels).unflatten(1, (-1, group)).norm(order, dim=2)
    assert_close(response_norms(batch, kernels, group, order), expected)


@pytest.mark.parametrize("sigma", [0.4, 2, 11.5])
def test_blur_matches_opencv(device, sigma):
    image = torch.rand(140, 530)
    expected = cv2.GaussianBlur(image.numpy(), (2 * math.ceil(3 * sigma) + 1,) * 2, sigma)
    assert_close(gaussian_blur(image[None, None].to(device), sigma)[0, 0].cpu(), torch.from_numpy(expected))


def test_blur_has_gradients_after_a_call_in_inference_mode():
    with torch.inference_mode():
        gaussian_blur(torch.rand(1, 1, 5, 5), 0.77)
    batch = torch.rand(1, 1, 5, 5, requires_grad=True)
    gaussian_blur(batch, 0.77).sum().backward()
    assert batch.grad.sum().item() == pytest.approx(25)


@given(height=sides, width=sides, radius=st.integers(0, 50))
def test_padding_matches_numpy(height, width, radius):
    image = torch.rand(height, width)
    expected = np.pad(image.numpy(), radius, mode="reflect")
    np.testing.assert_array_equal(reflect_pad(image[None, None], radius)[0, 0], expected)


@given(height=st.integers(1, 140), width=st.sampled_from([1, 9, 64, 513, 590]), window=st.integers(1, 80))
def test_local_energy_is_the_window_mean_of_magnitudes(height, width, window):
    batch, pair = torch.rand(1, 1, height, width), tuple(torch.randn(2, 2, 3))
    assert_close(local_energy(batch, pair, window), window_mean(apply_filters(batch, pair).abs(), window))


@pytest.mark.parametrize(
    ("kernels", "method", "message"),
    [
        (torch.ones(3, 3), "auto", r"kernels must have shape \(K, h, w\), got \(3, 3\)"),
        (torch.ones(1, 3, 3).long(), "auto", "kernels must be floating point, got torch.int64"),
        (torch.ones(0, 3, 3), "auto", "kernels must not be empty"),
        (torch.ones(1, 3, 3), "winograd", "method must be one of .* got 'winograd'"),
        (torch.ones(1, 3, 3), "separable", "needs a pair of columns and rows"),
        ((torch.ones(1, 3), torch.ones(2, 3)), "auto", "as many, got 1 and 2"),
        (torch.ones(1, 3, 3, device="meta"), "auto", "batch on cpu and kernels on meta"),
    ],
)
def test_bad_arguments_are_named(kernels, method, message):
    with pytest.raises((TypeError, ValueError), match=message):
        apply_filters(torch.rand(1, 1, 8, 8), kernels, method)


@pytest.mark.parametrize(("tall", "wide"), [(3, 5), (4, 2), (1, 6), (13, 16)])
def test_gradients_reach_images_through_fixed_separable_kernels(device, tall, wide):
    batch = torch.rand(2, 1, 5, 7, device=device, requires_grad=True)
    columns, rows = torch.randn(2, tall, device=device), torch.randn(2, wide, device=device)
    slope, whole = torch.randn(2, 2, 5, 7, device=device), columns[:, :, None] * rows[:, None]
    ours, plain = apply_filters(batch, (columns, rows)), apply_filters(batch, whole, "direct")
    gradients = (torch.autograd.grad(responses, batch, slope) for responses in (ours, plain))
    assert_close(*gradients, rtol=1e-4, atol=1e-4)
    wide_batch = batch.detach().double().requires_grad_()
    assert torch.autograd.gradgradcheck(
        lambda x: apply_filters(x, (columns, rows)), wide_batch, fast_mode=True
    )
