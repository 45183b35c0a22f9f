"""Images to vectors or codes."""

import math
from functools import partial

import cv2
import kornia
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import torchtex
from benchmarks.speed import inputs
from benchmarks.speed.agreement import Check, close, same
from benchmarks.speed.inputs import array
from benchmarks.speed.peers import banks, local
from benchmarks.speed.peers.arrays import in_ndimage, planes_of
from benchmarks.speed.table import ONE_SIZE, TO_2048, TO_4096, Case, Contest, Peer, in_pytorch, operator
from torchtex._kernels.lbp import code_table
from torchtex.features.filtering import gaussian_radius, gaussian_taps

GLCM_WINDOWS = 100  # that scikit-image is given: a whole image would take it minutes


def bank_contest(bank: torch.nn.Module, at: Case, operations: float | None = None) -> Contest:
    bank, batch = bank.to(at.device), inputs.grey(at)
    peers = {
        "OpenCV": Peer(banks.in_opencv(bank, array(batch[:, 0]))),
        "conv2d": Peer(banks.in_torch(bank, batch, banks.by_conv2d), on_gpu=True, prepares=not batch.is_cpu),
        "PyTorch's FFT": Peer(banks.in_torch(bank, batch, banks.by_fft), on_gpu=True, prepares=True),
    }
    if type(bank) in (torchtex.FilterBank, torchtex.RingWedge, torchtex.Berkeley):
        peers |= in_ndimage(correlate, batch, bank.kernels) if at.device == "cuda" or at.pixels < 1e4 else {}
    return Contest(partial(bank, batch), peers, close(0.02, getattr(bank, "window", 0) // 2), operations)


def correlate(xp, ndimage, batch, kernels):
    return xp.concatenate(
        [ndimage.correlate(batch, kernel[None, None], mode="mirror") for kernel in kernels], 1
    )


def filter_operations(kernels: Tensor) -> float:
    """Directly, or by real transforms no larger than the kernel: whichever takes fewer."""
    count, taps = len(kernels), kernels[0].numel()
    return min(2 * count * taps, 2.5 * math.log2(taps) * (count + 1) + 3 * count)


@operator("RingWedge", sizes=TO_4096, batched=True)
def ring_wedge(at: Case) -> Contest:
    bank = torchtex.RingWedge()
    return bank_contest(bank, at, filter_operations(bank.kernels))


for name, *functions in [
    ("SortedRingWedge", "sorted_ring_wedge"),
    ("Gabor", "gabor_magnitude"),
    ("EvenGabor", "even_gabor_energy"),
    ("MR8", "maximum_response"),
    ("Berkeley",),
]:

    @operator(name, *functions, sizes=TO_2048, batched=True)
    def named_bank(at: Case, name: str = name) -> Contest:
        return bank_contest(getattr(torchtex, name)(), at)


@operator("Laws", "local_energy", sizes=TO_2048, batched=True, vary={"window": (5, 31, 101)})
def laws(at: Case, window: int = 15) -> Contest:
    """Each of 24 masks takes a pass of five taps, a magnitude and two running sums."""
    return bank_contest(torchtex.Laws(5, window), at, 24 * (2 * 5 + 1 + 4))


@operator("FilterBank", "apply_filters", sizes=TO_4096, batched=True, vary={"side": (3, 9, 49, 101)})
def filter_bank(at: Case, side: int = 5) -> Contest:
    kernels = torch.randn(8, side, side, generator=torch.Generator().manual_seed(0))
    return bank_contest(torchtex.FilterBank(kernels), at, filter_operations(kernels))


@operator("gaussian_blur", sizes=TO_4096, batched=True, vary={"sigma": (0.6, 8, 16)})
def gaussian_blur(at: Case, sigma: float = 2) -> Contest:
    batch, taps = inputs.grey(at), 2 * gaussian_radius(sigma) + 1
    images = array(batch[:, 0])

    def in_scipy(xp, ndimage, batch):
        return ndimage.gaussian_filter(batch, (0, 0, sigma, sigma), mode="mirror", truncate=taps // 2 / sigma)

    peers = {
        "OpenCV": Peer(
            partial(planes_of, images, 1, lambda image, _, out: local.opencv_blur(image, sigma, out[0]))
        ),
        "kornia": Peer(partial(kornia.filters.gaussian_blur2d, batch, taps, (sigma, sigma)), on_gpu=True),
        **in_ndimage(in_scipy, batch),
        **in_pytorch(banks.smooth, batch, gaussian_taps(sigma, batch), compiled=False),
    }
    return Contest(partial(torchtex.gaussian_blur, batch, sigma), peers, close(1e-3), 3 * taps)


@operator(
    "local_binary_pattern",
    sizes=TO_4096,
    batched=True,
    vary={"method": ("ror", "uniform"), "points": (16, 24)},
)
def local_binary_pattern(at: Case, method: str = "default", points: int = 8) -> Contest:
    """More points are "uniform", on a larger circle. Peers differ at the edge, and in rounding exact ties."""
    batch, radius, method = inputs.grey(at), points // 8, method if points == 8 else "uniform"
    table = code_table(8, method, False, batch.device).long() if points == 8 else None
    pixels = array((batch[:, 0] * 255).round().byte())
    peers = {
        "scikit-image": Peer(partial(local.skimage_lbp, pixels, points, radius, method)),
        **in_pytorch(local.plain_lbp, batch, points, radius, table),
    }
    ours = partial(torchtex.local_binary_pattern, batch, points, radius, method)
    return Contest(ours, peers, same(0.01, radius), 2 * points + 7 * (points - 4))


@operator(
    "GLCM", "glcm_features", sizes=TO_4096, batched=True, vary={"window": (5, 33, 101), "levels": (16,)}
)
def glcm(at: Case, window: int = 17, levels: int = 32) -> Contest:
    """In each of four directions, a column of pairs enters and one leaves, at four operations a pair."""
    batch = inputs.grey(at)
    grey = array((batch[:, 0] * levels).clamp(max=levels - 1).byte())
    corners = np.random.default_rng(0).integers(min(at.size) - window, size=(GLCM_WINDOWS, 2))
    centres = torch.from_numpy(corners.T + window // 2)
    sampled = Check(lambda ours, theirs: close().error(ours[0, :, *centres].T, theirs), 1e-4)
    window_by_window = partial(local.skimage_glcm, grey[0], corners, window, levels)
    peers = {
        "scikit-image": Peer(window_by_window, share=GLCM_WINDOWS / at.pixels, check=sampled),
        "OpenCV": Peer(partial(local.opencv_glcm, grey, window, levels)),
        **in_pytorch(
            local.plain_spread, batch, window, levels, compiled=not batch.is_cpu, around=local.plain_glcm
        ),
    }
    return Contest(
        partial(torchtex.GLCM(window, levels), batch), peers, close(1e-3, window // 2), 4 * 2 * window * 4
    )


@operator("Patches", "image_patches", sizes=TO_2048, batched=True, vary={"side": (3, 11)})
def patches(at: Case, side: int = 7) -> Contest:
    batch, (height, width) = inputs.grey(at), at.size

    def shifted_views(batch: Tensor) -> Tensor:
        padded = F.pad(batch, (side // 2,) * 4, "reflect")
        return torch.cat([padded[..., y : y + height, x : x + width] for y, x in np.ndindex(side, side)], 1)

    def in_numpy() -> np.ndarray:
        padded = np.pad(array(batch[:, 0]), ((0,), (side // 2,), (side // 2,)), "reflect")
        return np.lib.stride_tricks.sliding_window_view(padded, at.size, (1, 2)).copy()

    peers = {"NumPy": Peer(in_numpy), **in_pytorch(shifted_views, batch, compiled=False)}
    return Contest(partial(torchtex.Patches(side), batch), peers)


@operator("CIELAB", "smoothed_cielab")
def cielab(at: Case) -> Contest:
    batch = inputs.colour(at)
    pixels = array(batch[0].movedim(0, 2).contiguous())
    peers = {
        "OpenCV": Peer(
            lambda: local.opencv_blur(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), 1).transpose(2, 0, 1)
        ),
        "kornia": Peer(
            lambda: kornia.filters.gaussian_blur2d(kornia.color.rgb_to_lab(batch), 7, (1, 1)), True
        ),
    }
    return Contest(partial(torchtex.CIELAB(), batch), peers, close(0.02))


@operator("GradientHistograms", "gradient_histograms", sizes=TO_2048, vary={"window": (5, 101)})
def gradient_histograms(at: Case, window: int = 25) -> Contest:
    module, batch = torchtex.GradientHistograms(window=window), inputs.grey(at)
    peer = partial(local.opencv_gradients, array(batch[:, 0]), module.sigmas, module.orientations, window)
    return Contest(partial(module, batch), {"OpenCV": Peer(peer)}, close(0.01, window // 2))


@operator("LindebergScale", "lindeberg_scale", sizes=TO_2048)
def lindeberg_scale(at: Case) -> Contest:
    module, batch = torchtex.LindebergScale(), inputs.grey(at)
    peer = Peer(partial(local.opencv_scale, array(batch[:, 0]), module.sigmas))
    return Contest(
        partial(module, batch), {"OpenCV": peer}, same(0.02, min(module.radius, at.size[0] // 2 - 4))
    )


for name, image, *functions in [
    ("LBP", inputs.grey),
    ("Blobworld", inputs.grey, "blobworld_features"),
    ("PolarityScale", inputs.grey, "polarity_scale"),
    ("Joined", inputs.colour),
]:

    @operator(name, *functions)
    def without_peer(at: Case, name: str = name, image=image) -> Contest:
        return Contest(partial(getattr(torchtex, name)().to(at.device), image(at)))


for name in "ring_wedge", "gabor", "even_gabor", "mr8", "berkeley", "laws":

    @operator(f"{name}_kernels", sizes=ONE_SIZE)
    def kernels(at: Case, name: str = name) -> Contest:
        return Contest(partial(getattr(torchtex, f"{name}_kernels")))


@operator("make_descriptor", sizes=ONE_SIZE)
def make_descriptor(at: Case) -> Contest:
    return Contest(partial(torchtex.make_descriptor, "cielab+gabor"))
