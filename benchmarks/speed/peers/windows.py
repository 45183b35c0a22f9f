"""Textons, and the histograms of windows and half discs."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from skimage.filters.rank import windowed_histogram
from sklearn.metrics.pairwise import additive_chi2_kernel
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from benchmarks.speed.peers.arrays import on_all_cores, planes_of
from torchtex.features.filtering import reflect_pad


def plain_nearest(features: Tensor, centres: Tensor) -> Tensor:
    return (centres.square().sum(1) - 2 * features.movedim(1, -1) @ centres.T).argmin(-1)


def plain_shares(features: Tensor, centres: Tensor) -> Tensor:
    logits = (2 * centres) @ features.flatten(2) - centres.square().sum(1, keepdim=True)
    return logits.softmax(1).unflatten(2, features.shape[2:])


def box_filter(maps: Tensor, window: int) -> Tensor:
    down = avg_pool2d(maps, (window, 1), 1, (window // 2, 0), count_include_pad=False)
    return avg_pool2d(down, (1, window), 1, (0, window // 2), count_include_pad=False)


def one_hot(codes: Tensor, bins: int) -> Tensor:
    return (codes[:, None] == torch.arange(bins, device=codes.device)[:, None, None]).float()


def plain_histogram(codes: Tensor, bins: int, window: int) -> Tensor:
    return box_filter(one_hot(codes, bins), window)


def plain_chi2(histograms: Tensor, models: Tensor) -> Tensor:
    h = histograms
    return torch.stack([((h - m).square() / (h + m)).sum(1) / 2 for m in models[:, :, None, None]], 1)


def plain_window_chi2(codes: Tensor, models: Tensor, window: int) -> Tensor:
    return plain_chi2(plain_histogram(codes, models.shape[1], window), models)


def ndimage_histogram(xp: Any, ndimage: Any, codes: Any, *, bins: int, window: int) -> Any:
    maps = (codes[:, None] == xp.arange(bins)[:, None, None]).astype(xp.float32)
    inside = ndimage.uniform_filter(xp.ones_like(maps[0, 0]), window, mode="constant")
    return ndimage.uniform_filter(maps, (1, 1, window, window), mode="constant") / inside


def opencv_histogram(codes: np.ndarray, bins: int, window: int) -> np.ndarray:
    options = {"ddepth": cv2.CV_32F, "ksize": (window, window), "normalize": False, "borderType": 0}
    share = 1 / cv2.boxFilter(np.ones(codes.shape[1:], np.uint8), **options)

    def fill(image: np.ndarray, code: int, out: np.ndarray) -> None:
        cv2.boxFilter((image == code).view(np.uint8), dst=out[0], **options)
        out *= share

    return planes_of(_narrowed(codes, bins), bins, fill, bins)


def skimage_histogram(codes: np.ndarray, bins: int, window: int) -> np.ndarray:
    footprint = np.ones((window, window), np.uint8)
    planes = on_all_cores(
        lambda image: windowed_histogram(image, footprint, n_bins=bins), _narrowed(codes, bins), codes[0].size
    )
    return np.moveaxis(np.stack(planes) if len(planes) > 1 else planes[0][None], 3, 1)


def sklearn_chi2(histograms: np.ndarray, models: np.ndarray) -> np.ndarray:
    """In runs of pixels that stay in the cache while they are transposed and compared."""
    flat = histograms.reshape(*histograms.shape[:2], -1)
    result = np.empty((len(flat), len(models), flat.shape[2]), np.float32)

    def fill(run: tuple[int, Any, slice]) -> None:
        result[run] = additive_chi2_kernel(np.ascontiguousarray(flat[run].T), models).T / -2

    starts = range(0, flat.shape[2], 8000)
    runs = [(image, ..., slice(start, start + 8000)) for image in range(len(flat)) for start in starts]
    on_all_cores(fill, runs, flat.shape[2])
    return result


def opencv_half_disc(codes: np.ndarray, bins: int, masks: np.ndarray) -> np.ndarray:
    """The cheapest way by `filter2D`: one filter for the disc, and one for each orientation."""

    def total(image: np.ndarray, some: range) -> np.ndarray:
        result = np.zeros((len(masks) - 1, *image.shape), np.float32)
        for code in some:
            plane = (image == code).astype(np.float32)
            weight = 1 / np.maximum(cv2.filter2D(plane, -1, masks[0]), 1)
            for sums, half in zip(result, masks[1:], strict=True):
                gap = cv2.filter2D(plane, -1, half)
                cv2.accumulateProduct(np.square(gap, out=gap), weight, sums)
        return result

    threads = torch.get_num_threads()
    jobs = [(image, range(first, bins, threads)) for image in codes for first in range(threads)]
    parts = np.stack(on_all_cores(lambda job: total(*job), jobs, codes[0].size))
    return parts.reshape(len(codes), threads, -1).sum(1) / masks[0].sum()


def plain_half_disc(codes: Tensor, bins: int, masks: Tensor) -> Tensor:
    """Of one `(H, W)` image: a batch's counts would not fit in memory."""
    maps = one_hot(codes[None], bins).transpose(0, 1)
    counts = conv2d(reflect_pad(maps, masks.shape[1] // 2), masks[:, None])
    return (counts[:, 1:] ** 2 / counts[:, :1].clamp(min=1)).sum(0) / masks[0].sum()


def image_by_image(function: Callable[..., Tensor], batch: Tensor, *arguments: Any) -> Tensor:
    return torch.stack([function(image, *arguments) for image in batch])


def _narrowed(codes: np.ndarray, bins: int) -> np.ndarray:
    return codes.astype(np.uint8 if bins <= 256 else np.uint16)
