"""LBP, co-occurrence, gradient histograms and scale selection."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
import skimage.feature
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.speed.peers.arrays import on_all_cores, planes_of
from torchtex.features.filtering import gaussian_radius

_STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))


def skimage_lbp(images: np.ndarray, points: int, radius: int, method: str) -> np.ndarray:
    code = partial(skimage.feature.local_binary_pattern, P=points, R=radius, method=method)
    planes = on_all_cores(code, images, images[0].size)
    return np.stack(planes) if len(planes) > 1 else planes[0]


def plain_lbp(batch: Tensor, points: int, radius: int, table: Tensor | None) -> Tensor:
    """Shifted views, compared with the centre. `table` gives each pattern's code; without one, "uniform"."""
    centre, (height, width) = batch[:, 0], batch.shape[2:]
    padded, bits = F.pad(batch, (radius,) * 4, "reflect")[:, 0], []
    for point in range(points):
        angle = 2 * math.pi * point / points
        y, x = round(radius - radius * math.sin(angle), 5), round(radius + radius * math.cos(angle), 5)
        rows, columns = ({math.ceil(t): t % 1, math.floor(t): 1 - t % 1} for t in (y, x))
        corners = [
            (padded[:, row : row + height, column : column + width] - centre) * (down * across)
            for row, down in rows.items()
            for column, across in columns.items()
        ]
        bits.append(sum(corners[1:], corners[0]) >= -1e-7)
    if table is not None:
        return table[sum(bit.int() << point for point, bit in enumerate(bits))]
    changes = sum((bit ^ bits[point - 1]).int() for point, bit in enumerate(bits))
    return sum(bit.int() for bit in bits).where(changes <= 2, points + 1).long()


def skimage_glcm(grey: np.ndarray, corners: np.ndarray, window: int, levels: int) -> np.ndarray:
    """`(N, 5)`, for the windows with these upper left corners."""
    features, names = [], ("ASM", "entropy", "homogeneity", "contrast", "correlation")
    for y, x in corners:
        pixels = grey[y : y + window, x : x + window]
        matrix = skimage.feature.graycomatrix(pixels, [1], np.arange(4) * np.pi / 4, levels, symmetric=True)
        features.append([skimage.feature.graycoprops(matrix, name).mean() for name in names])
    return np.array(features)


def opencv_glcm(images: np.ndarray, window: int, levels: int) -> np.ndarray:
    """A box filter of each pair of levels that occurs. `images` hold the levels."""

    def fill(grey: np.ndarray, direction: int, planes: np.ndarray) -> None:
        down, across = _STEPS[direction]
        other = np.roll(grey, (-down, -across), (0, 1))
        low, high = np.minimum(grey, other), np.maximum(grey, other)
        box = partial(
            cv2.boxFilter,
            ddepth=cv2.CV_32F,
            ksize=(window - abs(across), window - down),
            anchor=(window // 2 - (across < 0), window // 2),
        )
        kinds = low.astype(np.uint16) * levels + high
        planes[:2] = 0
        for kind in np.flatnonzero(np.bincount(kinds.ravel())).tolist():
            share = box((kinds == kind).view(np.uint8))
            p = share if kind % (levels + 1) == 0 else share / 2
            cv2.accumulateProduct(share, p, planes[0])
            cv2.accumulateProduct(share, cv2.log(cv2.max(p, 1e-9)), planes[1])
        low, high = low.astype(np.float32), high.astype(np.float32)
        gap = (high - low) ** 2
        planes[1], planes[2], planes[3] = -planes[1], box(1 / (1 + gap)), box(gap)
        planes[4] = 1 - planes[3] / np.maximum(box(low**2 + high**2) - box(low + high) ** 2 / 2, 1e-9)

    return planes_of(images, 5 * len(_STEPS), fill, len(_STEPS)).reshape(len(images), len(_STEPS), -1).mean(1)


def plain_glcm(spread: Callable[..., Tensor], batch: Tensor, window: int, levels: int) -> Tensor:
    """A box filter of each pair of levels. `spread` is `plain_spread`, compiled or not."""
    grey = F.pad((batch * levels).long().clamp(max=levels - 1), (window // 2,) * 4, value=-1)
    kinds = torch.triu_indices(levels, levels, device=batch.device)[..., None, None].split(levels + 1, 1)
    total = 0
    for down, across in _STEPS:
        height, width = grey.shape[2] - down, grey.shape[3] - abs(across)
        first = grey[..., :height, max(-across, 0) :][..., :width]
        second = grey[..., down:, max(across, 0) :][..., :width]
        low, high, shape = first.minimum(second), first.maximum(second), (window - down, window - abs(across))

        pairs, gap = _box(low >= 0, *shape), (high - low) ** 2
        energy_entropy = sum(spread(low, high, some.contiguous(), pairs, *shape) for some in kinds)
        terms = torch.cat([1 / (1 + gap), gap, low + high, low**2 + high**2], dim=1) * (low >= 0)
        homogeneity, contrast, sums, squares = (_box(terms, *shape) / pairs).split(1, dim=1)
        correlation = (1 - contrast / (squares - sums**2 / 2)).where(contrast > 0, 1)
        total = total + torch.cat([energy_entropy, homogeneity, contrast, correlation], dim=1)
    return total / len(_STEPS)


def plain_spread(low: Tensor, high: Tensor, kinds: Tensor, pairs: Tensor, tall: int, wide: int) -> Tensor:
    """What some `kinds` of pair `(2, N, 1, 1)` add to energy and entropy."""
    share = _box((low == kinds[0]) & (high == kinds[1]), tall, wide) / pairs
    p = share.where(kinds[0] == kinds[1], share / 2)
    return torch.cat([(share * p).sum(1, True), -share.xlogy(p).sum(1, True)], dim=1)


def _box(planes: Tensor, tall: int, wide: int) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(planes.float(), (tall, 1), 1), (1, wide), 1)


def opencv_blur(image: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    return cv2.GaussianBlur(image, (2 * gaussian_radius(sigma) + 1,) * 2, sigma, dst=out)


def opencv_gradients(images: np.ndarray, sigmas: Sequence[float], bins: int, window: int) -> np.ndarray:
    def fill(image: np.ndarray, scale: int, planes: np.ndarray) -> None:
        sigma = sigmas[scale]
        blurred = opencv_blur(image, sigma)
        x, y = (cv2.Sobel(blurred, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
        trace, cos, sin = (opencv_blur(part, sigma) for part in (x * x + y * y, x * x - y * y, 2 * x * y))
        gap, angle = cv2.cartToPolar(cos, sin)
        magnitude, position = sigma * cv2.sqrt((trace + gap) / 2), angle * (bins / 2 / math.pi)
        for centre, plane in enumerate(planes):
            share = cv2.absdiff(cv2.absdiff(position, centre), bins / 2)
            share += 1 - bins / 2
            cv2.blur(cv2.max(share, 0) * magnitude, (window, window), dst=plane)

    return planes_of(images, len(sigmas) * bins, fill, len(sigmas))


def opencv_scale(images: np.ndarray, sigmas: Sequence[float]) -> np.ndarray:
    def determinant(image: np.ndarray, sigma: float) -> np.ndarray:
        blurred = opencv_blur(image, sigma)
        xx, yy = (cv2.Sobel(blurred, -1, *order, ksize=1, scale=sigma**2) for order in ((2, 0), (0, 2)))
        xy = cv2.Sobel(blurred, -1, 1, 1, scale=sigma**2 / 4)
        xx *= yy
        xx -= np.square(xy, out=xy)
        return xx

    result = np.full_like(images, sigmas[0])
    for image, chosen in zip(images, result, strict=True):
        strongest, *others = on_all_cores(partial(determinant, image), sigmas, image.size)
        for sigma, strength in zip(sigmas[1:], others, strict=True):
            cv2.copyTo(np.full_like(image, sigma), cv2.compare(strength, strongest, cv2.CMP_GT), chosen)
            cv2.max(strongest, strength, strongest)
    return result
