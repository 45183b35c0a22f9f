"""Codes to window statistics and distances."""

from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

import torchtex
from benchmarks.speed import calls, inputs
from benchmarks.speed.agreement import close
from benchmarks.speed.inputs import array
from benchmarks.speed.peers import windows
from benchmarks.speed.peers.arrays import in_ndimage, planes_of
from benchmarks.speed.table import (
    BASE,
    CLASSES,
    ONE_SIZE,
    SMALL,
    TEXTONS,
    TO_2048,
    TO_4096,
    WINDOWS,
    Case,
    Contest,
    Peer,
    in_pytorch,
    operator,
)
from torchtex.features.filtering import window_mean as mean_of_window

ALL_AXES = {"textons": TEXTONS, "classes": CLASSES, "window": WINDOWS}


@operator("window_distance", sizes=TO_4096, batched=True, vary=ALL_AXES)
def window_distance(at: Case, textons: int = 64, classes: int = 5, window: int = 25) -> Contest:
    """A term of χ² takes four operations, for each class and each bin that a window's step can change."""
    codes, models = inputs.codes(at, textons), inputs.histograms(at, classes, textons)
    planes, rows = array(codes), array(models)
    peers = {
        "OpenCV + scikit-learn": Peer(
            lambda: windows.sklearn_chi2(windows.opencv_histogram(planes, textons, window), rows)
        ),
        **in_pytorch(windows.plain_window_chi2, codes, models, window, compiled=not codes.is_cpu),
    }
    ours = partial(torchtex.window_distance, codes, models, window)
    return Contest(ours, peers, operations=4 * classes * min(textons, 2 * window))


@operator("window_distance, quadratic")
def quadratic_distance(at: Case) -> Contest:
    arguments = inputs.codes(at, 64), inputs.histograms(at, 5, 64), 25, "quadratic"
    similarity = torchtex.texton_similarity(inputs.centres(at, 64))
    return Contest(partial(torchtex.window_distance, *arguments, similarity=similarity))


@operator("local_histogram", sizes=TO_2048, batched=True, vary={"textons": TEXTONS, "window": WINDOWS})
def local_histogram(at: Case, textons: int = 64, window: int = 25) -> Contest:
    codes = inputs.codes(at, textons)
    peers = {
        "OpenCV": Peer(partial(windows.opencv_histogram, array(codes), textons, window)),
        "scikit-image": Peer(partial(windows.skimage_histogram, array(codes), textons, window)),
        **in_ndimage(partial(windows.ndimage_histogram, bins=textons, window=window), codes),
        **in_pytorch(windows.plain_histogram, codes, textons, window, compiled=not codes.is_cpu),
    }
    return Contest(partial(torchtex.local_histogram, codes, textons, window), peers, operations=3 * textons)


@operator("window_mean", sizes=TO_2048, batched=True, vary={"window": WINDOWS})
def window_mean(at: Case, window: int = 25) -> Contest:
    """The box filter under soft histograms, gradient histograms and the default recipe."""
    maps = inputs.features(at)
    planes = array(maps.flatten(0, 1))

    def blur(plane: np.ndarray, _: int, out: np.ndarray) -> None:
        cv2.blur(plane, (window, window), dst=out[0])

    peers = {
        "OpenCV": Peer(partial(planes_of, planes, 1, blur)),
        **in_ndimage(lambda xp, ndimage, maps: ndimage.uniform_filter(maps, (1, 1, window, window)), maps),
        **in_pytorch(windows.box_filter, maps, window, compiled=not maps.is_cpu),
    }
    return Contest(partial(mean_of_window, maps, window), peers, close(1e-3, window // 2), 5 * maps.shape[1])


@operator("global_histogram", sizes=TO_4096, batched=True)
def global_histogram(at: Case) -> Contest:
    codes = inputs.codes(at, 64)
    rows, pixels = array(codes.flatten(1)), at.pixels // at.batch
    peers = {
        "NumPy": Peer(lambda: np.stack([np.bincount(row, minlength=64) for row in rows]) / pixels),
        **in_pytorch(
            lambda: torch.stack([row.bincount(minlength=64) for row in codes.flatten(1)]) / pixels,
            compiled=False,
        ),
    }
    return Contest(partial(torchtex.global_histogram, codes, 64), peers)


@operator("histogram_distance", sizes=TO_2048)
def histogram_distance(at: Case) -> Contest:
    histograms, models = torchtex.local_histogram(inputs.codes(at, 32), 32, 25), inputs.histograms(at, 5, 32)
    peers = {
        "scikit-learn": Peer(partial(windows.sklearn_chi2, array(histograms), array(models))),
        **in_pytorch(windows.plain_chi2, histograms, models),
    }
    return Contest(partial(torchtex.histogram_distance, histograms, models), peers)


@operator("earth_movers_distance")
def earth_movers_distance(at: Case) -> Contest:
    """At every eighth pixel each way, as a recipe with a window of 33 solves it."""
    histograms = torchtex.local_histogram(inputs.codes(at, 32), 32, 33)[..., ::8, ::8].contiguous()
    ground = torch.cdist(inputs.centres(at, 32), inputs.centres(at, 32))
    return Contest(partial(torchtex.earth_movers_distance, histograms, inputs.histograms(at, 5, 32), ground))


def backward_contest(at: Case, ours, plain, slope: Tensor, compiled: bool = True) -> Contest:
    """A forward and a backward pass of functions of features and 32 centres."""
    leaves = inputs.features(at).requires_grad_(), inputs.centres(at, 32).clone().requires_grad_()
    peers = {
        name: Peer(partial(calls.gradient, peer.work, leaves, slope), True, peer.prepares)
        for name, peer in in_pytorch(plain, *leaves, compiled=compiled).items()
    }
    return Contest(partial(calls.gradient, partial(ours, *leaves), leaves, slope), peers, close(1e-3))


@operator("soft_local_histogram", sizes=TO_2048, vary={"window": (5, 101)})
def soft_local_histogram(at: Case, window: int = 25) -> Contest:
    return backward_contest(
        at,
        partial(torchtex.soft_local_histogram, window=window),
        lambda features, centres: windows.box_filter(windows.plain_shares(features, centres), window),
        inputs.features(at).repeat(1, 2, 1, 1),
        compiled=at.device != "cpu",
    )


@operator("soft_global_histogram", sizes=TO_2048)
def soft_global_histogram(at: Case) -> Contest:
    return backward_contest(
        at,
        partial(torchtex.soft_global_histogram, temperature=1.0),
        lambda features, centres: windows.plain_shares(features, centres).mean((2, 3)),
        torch.linspace(-1, 1, 32, device=at.device)[None],
    )


@operator("TextonHistogram")
def texton_histogram(at: Case) -> Contest:
    """A forward and a backward pass."""
    layer, slope = torchtex.TextonHistogram().to(at.device), inputs.features(at).repeat(1, 2, 1, 1)
    return Contest(partial(calls.gradient, partial(layer, inputs.grey(at)), list(layer.parameters()), slope))


@operator("one_histogram", sizes=(SMALL, BASE))
def one_histogram(at: Case) -> Contest:
    return Contest(partial(torchtex.one_histogram, inputs.codes(at, 64)[0].tensor_split(5), 64))


@operator("several_histograms", sizes=(SMALL, BASE))
def several_histograms(at: Case) -> Contest:
    rows = torchtex.local_histogram(inputs.codes(at, 64), 64, 25)[0, :, ::4, ::4].flatten(1).T
    return Contest(partial(torchtex.several_histograms, rows.tensor_split(5), 4))


@operator("border_histograms", sizes=ONE_SIZE)
def border_histograms(at: Case) -> Contest:
    return Contest(partial(torchtex.border_histograms, inputs.histograms(at, 5, 64)))


@operator("texton_similarity", sizes=ONE_SIZE)
def texton_similarity(at: Case) -> Contest:
    return Contest(partial(torchtex.texton_similarity, inputs.centres(at, 64)))
