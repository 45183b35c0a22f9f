"""Filter banks by OpenCV, `conv2d` and PyTorch's FFT, with the same kernels and the same steps after them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

import torchtex
from benchmarks.speed.peers.arrays import planes_of
from torchtex.features.filtering import gaussian_radius, gaussian_taps, reflect_pad

Filtering = Callable[[Tensor, Tensor], Callable[[], Tensor]]


def trimmed(kernels: Tensor) -> Tensor:
    """`(..., h, h)` without the rim where all is nearly zero, so that no peer pays for padding."""
    strong = kernels.abs() > 1e-3 * kernels.abs().amax((-2, -1), keepdim=True)
    rim = int(strong.nonzero()[:, -2:].min())
    return F.pad(kernels, (-rim,) * 4).contiguous()


def in_opencv(bank: Any, images: np.ndarray) -> Callable[[], np.ndarray]:
    kernels = [trimmed(kernel).numpy(force=True) for kernel in bank.kernels]

    def plain(image: np.ndarray, k: int, out: np.ndarray) -> None:
        cv2.filter2D(image, -1, kernels[k], dst=out[0])

    def magnitude(image: np.ndarray, k: int, out: np.ndarray) -> None:
        cv2.magnitude(*(cv2.filter2D(image, -1, kernel) for kernel in kernels[2 * k : 2 * k + 2]), out[0])

    def even_energy(image: np.ndarray, k: int, out: np.ndarray) -> None:
        blobs, sigma = cv2.filter2D(image, -1, bank.gain * kernels[k]), 0.5 / bank.frequencies[k // 4]
        np.tanh(np.abs(blobs, out=blobs), out=blobs)
        cv2.GaussianBlur(blobs, (2 * gaussian_radius(sigma) + 1,) * 2, sigma, dst=out[0])

    def strongest(image: np.ndarray, k: int, out: np.ndarray) -> None:
        if k >= 6:
            return plain(image, 30 + k, out)
        out[0] = 0
        for kernel in kernels[6 * k : 6 * k + 6]:
            response = cv2.filter2D(image, -1, kernel)
            cv2.max(out[0], np.abs(response, out=response), out[0])

    def laws_energy(image: np.ndarray, k: int, out: np.ndarray) -> None:
        response = cv2.sepFilter2D(image, -1, bank.rows[k].numpy(), bank.columns[k].numpy())
        cv2.blur(np.abs(response, out=response), (bank.window,) * 2, dst=out[0])

    def sorted_wedges() -> np.ndarray:
        result = planes_of(images, len(kernels), plain, len(kernels))
        for wedges in np.abs(result[:, bank.rings :], out=result[:, bank.rings :]):
            for last in range(1, len(wedges)):
                for i in range(last, 0, -1):
                    lower = cv2.min(wedges[i - 1], wedges[i])
                    cv2.max(wedges[i - 1], wedges[i], wedges[i - 1])
                    wedges[i] = lower
        return result

    if isinstance(bank, torchtex.SortedRingWedge):
        return sorted_wedges
    fill, depth = {
        torchtex.Gabor: (magnitude, len(kernels) // 2),
        torchtex.EvenGabor: (even_energy, len(kernels)),
        torchtex.MR8: (strongest, 8),
        torchtex.Laws: (laws_energy, len(kernels)),
    }.get(type(bank), (plain, len(kernels)))
    return partial(planes_of, images, depth, fill, depth)


def by_conv2d(batch: Tensor, kernels: Tensor) -> Callable[[], Tensor]:
    return lambda: F.conv2d(reflect_pad(batch, kernels.shape[1] // 2), kernels[:, None])


def by_fft(batch: Tensor, kernels: Tensor) -> Callable[[], Tensor]:
    """One transform of the whole image. The kernels' spectra are kept from the first call."""
    height, width = batch.shape[2:]
    size = [next_fast_len(side + kernels.shape[1] - 1, real=True) for side in (height, width)]
    gains = cache(lambda: torch.fft.rfft2(kernels, size).conj_physical())

    def responses() -> Tensor:
        spectrum = torch.fft.rfft2(reflect_pad(batch, kernels.shape[1] // 2), size)
        return torch.fft.irfft2(spectrum * gains(), size)[..., :height, :width]

    return responses


def in_torch(bank: Any, batch: Tensor, filtering: Filtering) -> Callable[[], Tensor]:
    together = {torchtex.Gabor: 12, torchtex.EvenGabor: 4}.get(type(bank), len(bank.kernels))  # one scale
    parts = [filtering(batch, trimmed(kernels)) for kernels in bank.kernels.split(together)]

    def work() -> Tensor:
        raw = [part() for part in parts]
        match bank:
            case torchtex.SortedRingWedge():
                rings, wedges = raw[0].tensor_split([bank.rings], dim=1)
                return torch.cat([rings, wedges.abs().sort(1, descending=True).values], dim=1)
            case torchtex.Gabor():
                return torch.cat([pairs[:, ::2].hypot(pairs[:, 1::2]) for pairs in raw], dim=1)
            case torchtex.EvenGabor():
                taps = [gaussian_taps(0.5 / frequency, batch) for frequency in bank.frequencies]
                blobs = [(bank.gain * responses).tanh_().abs_() for responses in raw]
                return torch.cat([smooth(*pair) for pair in zip(blobs, taps, strict=True)], dim=1)
            case torchtex.MR8():
                return torch.cat([raw[0][:, :36].abs().unflatten(1, (6, 6)).amax(2), raw[0][:, 36:]], dim=1)
            case torchtex.Laws():
                return smooth(raw[0].abs(), batch.new_full((bank.window,), 1 / bank.window))
        return raw[0]

    return work


def smooth(planes: Tensor, taps: Tensor) -> Tensor:
    planes = reflect_pad(planes, taps.numel() // 2)
    for shape in (1, 1, -1, 1), (1, 1, 1, -1):
        planes = F.conv2d(planes, taps.view(shape).repeat(planes.shape[1], 1, 1, 1), groups=planes.shape[1])
    return planes
