"""Filter banks, LBP and GLCM beside their fastest peers: `python -m benchmarks.descriptors [--device cuda]`.

Each peer's result is checked against ours first. Images are tiled from scikit-image's photographs.
"""

import argparse
import math
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import skimage.feature
import torch
import torch.nn.functional as F

import torchtex
from benchmarks.common import RESULTS, race, record
from torchtex._kernels.lbp import lbp_reference
from torchtex.features.filtering import gaussian_radius, gaussian_taps, reflect_pad

BANKS = ("ring-wedge", "sorted-ring-wedge", "gabor", "even-gabor", "mr8", "berkeley", "laws")
OTHERS = ("patches", "cielab", "blobworld", "gradients", "lindeberg-scale")
CIRCLES = ((8, 1, "default"), (8, 1, "ror"), (16, 2, "uniform"), (24, 3, "uniform"))
WINDOW, LEVELS, STEPS = 17, 32, ((0, 1), (1, 1), (1, 0), (1, -1))
MOST_CPU_PRODUCTS = 1e10  # beyond this conv2d is far behind OpenCV, and takes seconds


def photograph(size):
    brick, grass, gravel, camera = (
        getattr(skimage.data, n)() for n in ("brick", "grass", "gravel", "camera")
    )
    quarter = min(size // 2, 512)
    tiles = [[tile[:quarter, :quarter] for tile in row] for row in ((brick, grass), (gravel, camera))]
    return np.tile(np.block(tiles), (size // 1024 + 1,) * 2)[:size, :size].copy()


def trimmed(kernel):
    """Without the rim where it is all but zero, so that no peer pays for padding."""
    rim = int((kernel.abs() > 1e-3 * kernel.abs().max()).nonzero().min())
    return kernel[rim : len(kernel) - rim, rim : len(kernel) - rim].contiguous()


def opencv_bank(name, bank, image):
    import cv2

    kernels = [trimmed(kernel).numpy() for kernel in bank.kernels]

    def responses(kernels):
        result = np.empty((len(kernels), *image.shape), np.float32)
        for kernel, plane in zip(kernels, result, strict=True):
            cv2.filter2D(image, -1, kernel, dst=plane)
        return result

    def sorted_ring_wedge():
        result = responses(kernels)
        wedges = np.abs(result[bank.rings :], out=result[bank.rings :])
        for last in range(1, len(wedges)):
            for i in range(last, 0, -1):
                wedges[i - 1], wedges[i] = (
                    cv2.max(wedges[i - 1], wedges[i]),
                    cv2.min(wedges[i - 1], wedges[i]),
                )
        return result

    def gabor():
        return [cv2.magnitude(*responses(kernels[k : k + 2])) for k in range(0, len(kernels), 2)]

    def even_gabor():
        sigmas = np.repeat(0.5 / np.array(bank.frequencies), 4)
        blobs = (np.abs(np.tanh(cv2.filter2D(image, -1, bank.gain * kernel))) for kernel in kernels)
        return [
            cv2.GaussianBlur(b, (2 * gaussian_radius(s) + 1,) * 2, s)
            for b, s in zip(blobs, sigmas, strict=True)
        ]

    def mr8():
        return [np.abs(responses(kernels[k : k + 6])).max(0) for k in range(0, 36, 6)] + [
            *responses(kernels[36:])
        ]

    def laws():
        result, plane = np.empty((len(kernels), *image.shape), np.float32), np.empty_like(image)
        for column, row, energy in zip(bank.columns.numpy(), bank.rows.numpy(), result, strict=True):
            cv2.sepFilter2D(image, -1, row, column, dst=plane)
            cv2.blur(np.abs(plane, out=plane), (bank.window,) * 2, dst=energy)
        return result

    special = {
        work.__name__.replace("_", "-"): work for work in (sorted_ring_wedge, gabor, even_gabor, mr8, laws)
    }
    return special.get(name, partial(responses, kernels))


def conv2d_bank(name, bank, batch):
    def responses(kernels):
        rim = (kernels.shape[1] - max(len(trimmed(kernel)) for kernel in kernels)) // 2
        weights = F.pad(kernels, (-rim,) * 4)[:, None].contiguous()
        return lambda: F.conv2d(reflect_pad(batch, weights.shape[2] // 2), weights)

    def smooth(planes, taps):
        planes = reflect_pad(planes, taps.numel() // 2)
        for shape in (1, 1, -1, 1), (1, 1, 1, -1):
            planes = F.conv2d(
                planes, taps.view(shape).repeat(planes.shape[1], 1, 1, 1), groups=planes.shape[1]
            )
        return planes

    groups = {"gabor": 12, "even-gabor": 4}.get(name, len(bank.kernels))
    parts = [responses(kernels) for kernels in bank.kernels.split(groups)]

    def work():
        raw = [part() for part in parts]
        match name:
            case "sorted-ring-wedge":
                rings, wedges = raw[0].tensor_split([bank.rings], dim=1)
                return torch.cat([rings, wedges.abs().sort(1, descending=True).values], dim=1)
            case "gabor":
                return torch.cat([pairs[:, ::2].hypot(pairs[:, 1::2]) for pairs in raw], dim=1)
            case "even-gabor":
                taps = [gaussian_taps(0.5 / frequency, batch) for frequency in bank.frequencies]
                return torch.cat(
                    [smooth((bank.gain * r).tanh().abs(), t) for r, t in zip(raw, taps, strict=True)], 1
                )
            case "mr8":
                return torch.cat([raw[0][:, :36].abs().unflatten(1, (6, 6)).amax(2), raw[0][:, 36:]], dim=1)
            case "laws":
                return smooth(raw[0].abs(), batch.new_full((bank.window,), 1 / bank.window))
        return raw[0]

    return work


def skimage_glcm(grey, places):
    features = []
    for y, x in places:
        window = grey[y - WINDOW // 2 : y + WINDOW // 2 + 1, x - WINDOW // 2 : x + WINDOW // 2 + 1]
        matrix = skimage.feature.graycomatrix(window, [1], np.arange(4) * np.pi / 4, LEVELS, symmetric=True)
        names = "ASM", "entropy", "homogeneity", "contrast", "correlation"
        features.append([skimage.feature.graycoprops(matrix, name).mean() for name in names])
    return np.array(features)


def box_filter(planes, tall, wide):
    return F.avg_pool2d(F.avg_pool2d(planes.float(), (tall, 1), 1), (1, wide), 1)


def one_hot_glcm(batch):
    """In plain PyTorch: a box filter of each pair of levels, one level's pairs at a time."""
    grey = F.pad((batch * LEVELS).long().clamp(max=LEVELS - 1), (WINDOW // 2,) * 4, value=-1)
    total = 0
    for down, across in STEPS:
        height, width = grey.shape[2] - down, grey.shape[3] - abs(across)
        first = grey[..., :height, max(-across, 0) :][..., :width]
        second = grey[..., down:, max(across, 0) :][..., :width]
        low, high = first.minimum(second), first.maximum(second)

        box = partial(box_filter, tall=WINDOW - down, wide=WINDOW - abs(across))
        pairs, energy, entropy = box(low >= 0), 0, 0
        for level in range(LEVELS):
            partners = torch.arange(level, LEVELS, device=batch.device)[:, None, None]
            share = box(high.where(low == level, -1) == partners) / pairs
            p = share.where(partners == level, share / 2)
            energy, entropy = energy + (share * p).sum(1, True), entropy - share.xlogy(p).sum(1, True)
        gap = (high - low) ** 2
        terms = torch.cat([1 / (1 + gap), gap, low + high, low**2 + high**2], dim=1) * (low >= 0)
        homogeneity, contrast, sums, squares = (box(terms) / pairs).split(1, dim=1)
        correlation = (1 - contrast / (squares - sums**2 / 2)).where(contrast > 0, 1)
        total = total + torch.cat([energy, entropy, homogeneity, contrast, correlation], dim=1)
    return total / len(STEPS)


def check_agreement(ours, theirs, margin):
    """Away from the edge, which peers treat in their own ways."""
    ours = ours.cpu().double()
    theirs = theirs.cpu() if isinstance(theirs, torch.Tensor) else torch.from_numpy(np.asarray(theirs))
    inner = ..., slice(margin, -margin), slice(margin, -margin)
    error = (ours - theirs.reshape(ours.shape))[inner].abs().mean() / ours[inner].abs().mean()
    assert error < 0.05, error


def compare(name, size, ours, peers, margin, seconds):
    for peer in peers.values():
        check_agreement(ours(), peer(), margin)
    times = race({"torchtex": ours, **peers}, seconds)
    own = times.pop("torchtex")
    return row(name, size, own, *min(times.items(), key=lambda item: item[1]))


def row(name, size, own, peer, theirs):
    return {
        "work": name,
        "size": size,
        "ms": own * 1e3,
        "peer": peer,
        "peer ms": theirs * 1e3,
        "speed-up": theirs / own,
    }


def time_banks(batch, seconds):
    size = batch.shape[2]
    for name in BANKS:
        bank = torchtex.make_descriptor(name).to(batch.device)
        peers = {"OpenCV": opencv_bank(name, bank, batch[0, 0].numpy())} if batch.is_cpu else {}
        if not batch.is_cpu or bank.kernels.numel() * size**2 < MOST_CPU_PRODUCTS:
            peers["conv2d"] = conv2d_bank(name, bank, batch)
        yield compare(name, size, partial(bank, batch), peers, 12, seconds)


def time_lbp(batch, pixels, seconds):
    for circle in CIRCLES:
        peers = {"PyTorch": partial(lbp_reference, batch[0], *circle, False)}
        if batch.is_cpu:
            peers = {"scikit-image": partial(skimage.feature.local_binary_pattern, pixels, *circle)}
        ours = partial(torchtex.local_binary_pattern, batch, *circle)
        yield compare("lbp {} {} {}".format(*circle), batch.shape[2], ours, peers, 4, seconds)


def time_glcm(batch, seconds):
    size, ours = batch.shape[2], partial(torchtex.glcm_features, batch, WINDOW, LEVELS)
    if not batch.is_cpu:
        return compare("glcm", size, ours, {"PyTorch": partial(one_hot_glcm, batch)}, 1, seconds)
    # A whole image would take scikit-image up to half an hour, so its time is scaled up from 500 windows.
    grey = (batch[0, 0] * LEVELS).clamp(max=LEVELS - 1).byte().numpy()
    places = np.random.default_rng(0).integers(WINDOW // 2, size - WINDOW // 2, (500, 2))
    np.testing.assert_allclose(ours()[0, :, *places.T].T, skimage_glcm(grey, places), rtol=1e-4, atol=1e-5)
    times = race({"ours": ours, "theirs": partial(skimage_glcm, grey, places)}, seconds)
    return row("glcm", size, times["ours"], "scikit-image", times["theirs"] * size**2 / len(places))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=[128, 512, 2048])
    parser.add_argument("--seconds", type=float, default=0.6, help="for each row")
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    rows, others = [], [{"work": name} for name in OTHERS]
    for size in arguments.sizes:
        pixels = photograph(size)
        batch = torch.from_numpy(pixels)[None, None].to(arguments.device) / 255
        rows += [*time_banks(batch, arguments.seconds), *time_lbp(batch, pixels, arguments.seconds)]
        rows.append(time_glcm(batch, arguments.seconds))
        for other in others:
            work = partial(torchtex.make_descriptor(other["work"]), batch)
            other[f"ms at {size}"] = race({"ours": work}, arguments.seconds / 3)["ours"] * 1e3
    mean = math.exp(statistics.mean(math.log(row["speed-up"]) for row in rows if row["work"] in BANKS))
    rows.sort(key=lambda row, order=[row["work"] for row in rows]: order.index(row["work"]))
    summary = {"work": "filter banks", "geometric mean speed-up": mean}
    record(f"descriptors-{batch.device.type}", [*rows, summary, *others], arguments.output)


if __name__ == "__main__":
    main()
