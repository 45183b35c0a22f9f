"""Textons, histograms and distances beside their peers, on random data. Results must agree to count."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from skimage.filters.rank import windowed_histogram
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.mixture import GaussianMixture
from torch import Tensor
from torch.nn.functional import avg_pool2d

import torchtex
from benchmarks.common import RESULTS, race, record
from torchtex.textons.points import as_image

Peers = Mapping[str, Callable[[], Any]]


def row(work: str, size: str, ours: Callable[[], Any], peers: Peers) -> dict[str, Any]:
    seconds = race({"ours": ours, **peers}, 0.6)
    best = min(peers, key=seconds.__getitem__)
    times = {"ms": 1000 * seconds["ours"], "fastest peer": best, "peer ms": 1000 * seconds[best]}
    return {"work": work, "size": size, **times, "speed-up": seconds[best] / seconds["ours"]}


def agreeing(ours: Callable[[], Tensor], peers: Peers) -> tuple[Callable[[], Tensor], Peers]:
    result = ours().cpu()
    for name, peer in peers.items():
        theirs = torch.as_tensor(peer()).cpu().reshape(result.shape).to(result.dtype)
        if torch.isclose(result, theirs, atol=1e-4).float().mean() < 0.9999:
            raise AssertionError(f"{name} disagrees")
    return ours, peers


def box_filter(maps: Tensor, window: int) -> Tensor:
    down = avg_pool2d(maps, (window, 1), 1, (window // 2, 0), count_include_pad=False)
    return avg_pool2d(down, (1, window), 1, (0, window // 2), count_include_pad=False)


def plain_histogram(codes: Tensor, bins: int, window: int) -> Tensor:
    return box_filter(
        (codes[:, None] == torch.arange(bins, device=codes.device)[:, None, None]).float(), window
    )


def plain_chi2(codes: Tensor, models: Tensor, window: int) -> Tensor:
    h = plain_histogram(codes, models.shape[1], window)
    return torch.stack([((h - m).square() / (h + m)).sum(1) / 2 for m in models[:, :, None, None]], 1)


def plain_nearest(features: Tensor, centres: Tensor) -> Tensor:
    return (centres.square().sum(1) - 2 * features.movedim(1, -1) @ centres.T).argmin(-1)


def opencv_histogram(codes: np.ndarray, bins: int, window: int) -> np.ndarray:
    options = {"ddepth": cv2.CV_32F, "ksize": (window, window), "normalize": False, "borderType": 0}
    small, planes = codes.astype(np.uint8), np.empty((bins, *codes.shape), np.float32)
    share = 1 / cv2.boxFilter(np.ones_like(small), **options)
    for k, plane in enumerate(planes):
        np.multiply(cv2.boxFilter((small == k).view(np.uint8), **options), share, out=plane)
    return planes


def opencv_chi2(codes: np.ndarray, models: np.ndarray, window: int) -> np.ndarray:
    histograms = opencv_histogram(codes, models.shape[1], window).reshape(models.shape[1], -1)
    return additive_chi2_kernel(np.ascontiguousarray(histograms.T), models).T / -2


def torch_peers(function: Callable[..., Tensor], *arguments: Any) -> Peers:
    torch.compiler.reset()
    compiled = torch.compile(function, dynamic=False)
    return {"plain PyTorch": lambda: function(*arguments), "torch.compile": lambda: compiled(*arguments)}


def window_rows(shape: tuple[int, int, int], window: int, device: str) -> Iterator[dict[str, Any]]:
    codes, models = torch.randint(64, shape, device=device), torch.rand(5, 64, device=device).softmax(1)
    size = f"{shape[0]} x {shape[1]}², window {window}"
    if device == "cpu":
        plane = codes[0].numpy()
        distances = {"OpenCV + scikit-learn": lambda: opencv_chi2(plane, models.numpy(), window)}
        footprint = np.ones((window, window), np.uint8)
        histograms = {
            "OpenCV": lambda: opencv_histogram(plane, 64, window),
            "scikit-image": lambda: windowed_histogram(np.uint8(plane), footprint, n_bins=64).transpose(
                2, 0, 1
            ),
        }
    else:
        distances = torch_peers(plain_chi2, codes, models, window)
        histograms = torch_peers(plain_histogram, codes, 64, window)
    yield row(
        "window_distance", size, *agreeing(lambda: torchtex.window_distance(codes, models, window), distances)
    )
    if window == 25:
        yield row(
            "local_histogram",
            size,
            *agreeing(lambda: torchtex.local_histogram(codes, 64, window), histograms),
        )


def assignment_rows(shape: tuple[int, int, int], device: str) -> Iterator[dict[str, Any]]:
    features = torch.randn(shape[0], 16, *shape[1:], device=device)
    centres, size = torch.randn(64, 16, device=device), f"{shape[0]} x {shape[1]}²"
    if device == "cpu":
        fitted = KMeans(64, init=centres.numpy(), max_iter=1).fit(centres.numpy())
        points = features[0].flatten(1).T
        rows = points.contiguous().numpy()
        contests = [
            {"scikit-learn, same array": lambda: fitted.predict(points.numpy())},
            {"scikit-learn, a row a pixel": lambda: fitted.predict(rows)},
        ]
    else:
        contests = [torch_peers(plain_nearest, features, centres)]
    for peers in contests:
        yield row(
            "assign_textons", size, *agreeing(lambda: torchtex.assign_textons(features, centres), peers)
        )


def texture_points(count: int) -> Tensor:
    import skimage.data

    photographs = np.stack([skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()])
    vectors = torchtex.Patches(4)(torch.from_numpy(photographs)[:, None] / 255).movedim(1, -1).flatten(0, 2)
    return vectors[torch.randperm(len(vectors))[:count]]


def fitting_rows(count: int, device: str) -> Iterator[dict[str, Any]]:
    """Quality is the mean squared distance to a centre, or the mean negative log-likelihood."""
    points = texture_points(count).to(device)
    array, found = points.cpu().numpy(), {}

    def keep(name: str, work: Callable[[], Any]) -> Callable[[], None]:
        return lambda: found.update({name: work()})

    ours = keep("ours", lambda: torchtex.kmeans(points, 64))
    times = row(
        "kmeans, 64",
        f"{count} x 16",
        ours,
        {"scikit-learn": keep("peer", lambda: KMeans(64, random_state=0).fit(array))},
    )
    loss = torch.cdist(points, found["ours"]).amin(1).square().mean().item()
    yield {**times, "loss": loss, "peer loss": found["peer"].inertia_ / count}
    ours = keep("ours", lambda: torchtex.GaussianMixture(8, 16).fit(points, floor=1e-6))
    peer = keep("peer", lambda: GaussianMixture(8, random_state=0).fit(array))
    times = row("GaussianMixture, 8", f"{count} x 16", ours, {"scikit-learn": peer})
    yield {
        **times,
        "loss": -found["ours"](as_image(points)).mean().item(),
        "peer loss": -float(found["peer"].score(array)),
    }


def peak_megabytes(work: Callable[[], Any], device: str) -> float:
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        work()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return (
        float(np.cumsum([event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]).max()) / 1e6
    )


def soft_row(shape: tuple[int, int, int], device: str) -> dict[str, Any]:
    inputs = torch.randn(shape[0], 10, *shape[1:], device=device), torch.randn(32, 10, device=device)
    features, centres = (tensor.requires_grad_() for tensor in inputs)
    slope = torch.randn(shape[0], 32, *shape[1:], device=device)

    def plain() -> Tensor:
        logits = torch.einsum("kd,bdhw->bkhw", 2 * centres, features) - centres.square().sum(1)[:, None, None]
        return torch.autograd.grad(box_filter(logits.softmax(1), 25), inputs, slope)[0]

    def ours() -> Tensor:
        return torch.autograd.grad(torchtex.soft_local_histogram(features, centres, 25), inputs, slope)[0]

    times = row(
        "soft_local_histogram", f"{shape[0]} x {shape[1]}²", *agreeing(ours, {"plain PyTorch": plain})
    )
    return {**times, "MB": peak_megabytes(ours, device), "peer MB": peak_megabytes(plain, device)}


def rows(work: str, device: str) -> list[dict[str, Any]]:
    cpu = device == "cpu"
    shapes = [(1, side, side) for side in (128, 512, 2048)] if cpu else [(1, 512, 512), (32, 512, 512)]
    if work == "windows":
        cases = [*((shape, 25) for shape in shapes), (shapes[1], 5), (shapes[1], 101)]
        found = [row for shape, window in cases for row in window_rows(shape, window, device)]
        return sorted(found, key=lambda row: row["work"])
    if work == "assignment":
        return [row for shape in shapes for row in assignment_rows(shape, device)]
    if work == "fitting":
        return [row for count in (16_384, 65_536) for row in fitting_rows(count, device)]
    return [soft_row(shape, device) for shape in ([*shapes[:2], (8, 512, 512)] if cpu else shapes)]


def main() -> None:
    works = ["windows", "assignment", "fitting", "soft"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    for work in arguments.only:
        torch.manual_seed(0)
        record(f"core-{work}-{arguments.device}", rows(work, arguments.device), arguments.output)


if __name__ == "__main__":
    main()
