"""Speed and quality of boundary detection. Only `quality` needs data.

python -m benchmarks.boundaries half-disc|detect|quality [--device cuda] [--bsds FOLDER]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage import data
from skimage.segmentation import felzenszwalb
from torch import Tensor
from torch.nn.functional import conv2d, interpolate

import torchtex
from benchmarks.common import race, record
from torchtex._kernels.half_disc import disc_masks
from torchtex.boundaries.regions import THRESHOLD
from torchtex.datasets import BSDS
from torchtex.features.descriptor import to_grey
from torchtex.features.filtering import reflect_pad
from torchtex.metrics import score_boundaries, score_regions

TEXTONS, RADIUS, ORIENTATIONS = 64, 10, 8


def photograph(height: int, width: int) -> Tensor:
    image = torch.from_numpy(data.coffee()).permute(2, 0, 1)[None] / 255
    return interpolate(image, (height, width), mode="bilinear", antialias=True).clamp(0, 1).contiguous()


def with_opencv(codes: np.ndarray) -> np.ndarray:
    """The cheapest way by `filter2D`: nine filters a texton, not two an orientation."""
    disc, *halves = disc_masks(RADIUS, ORIENTATIONS).numpy()
    result = np.zeros((ORIENTATIONS, *codes.shape), np.float32)
    for code in range(TEXTONS):
        one_hot = (codes == code).astype(np.float32)
        weight = 1 / np.maximum(cv2.filter2D(one_hot, -1, disc), 1)
        for total, half in zip(result, halves, strict=True):
            total += cv2.filter2D(one_hot, -1, half) ** 2 * weight
    return result / disc.sum()


def with_conv2d(codes: Tensor) -> Tensor:
    masks = disc_masks(RADIUS, ORIENTATIONS).to(codes.device)
    one_hot = (codes == torch.arange(TEXTONS, device=codes.device)[:, None, None]).float()
    counts = conv2d(reflect_pad(one_hot[:, None], RADIUS), masks[:, None])
    return (counts[:, 1:] ** 2 / counts[:, :1].clamp(min=1)).sum(0) / masks[0].sum()


def half_disc(arguments: argparse.Namespace) -> list[dict]:
    def row(height: int, width: int) -> dict:
        features = torchtex.Berkeley()(to_grey(photograph(height, width)))
        codes = torchtex.TextonDictionary(TEXTONS, features.shape[1]).fit(features)(features)
        codes = codes.to(arguments.device)
        name = "conv2d" if codes.is_cuda else "OpenCV filter2D"

        def ours() -> Tensor:
            return torchtex.half_disc_gradient(codes, TEXTONS, RADIUS, ORIENTATIONS)

        def peer() -> Tensor:
            return with_conv2d(codes) if codes.is_cuda else torch.from_numpy(with_opencv(codes[0].numpy()))

        difference, times = float((ours()[0] - peer()).abs().max()), race({"ours": ours, "peer": peer})
        return {
            "image": f"{width} x {height}",
            "torchtex ms": 1e3 * times["ours"],
            "peer": name,
            "peer ms": 1e3 * times["peer"],
            "speed-up": times["peer"] / times["ours"],
            "largest difference": difference,
        }

    return [row(321, 481), row(768, 1024)]


def detect(arguments: argparse.Namespace) -> list[dict]:
    def row(height: int, width: int) -> dict:
        image = photograph(height, width).to(arguments.device)
        pixels = image[0].permute(1, 2, 0).numpy(force=True)
        times = race(
            {
                "default": lambda: torchtex.detect_boundaries(image),
                "haddad-natural-E5": lambda: torchtex.detect_boundaries(image, recipe="haddad-natural-E5"),
                "regions": lambda: torchtex.segment_by_boundaries(image),
                "felzenszwalb": lambda: felzenszwalb(pixels, 300, 0.8, 200),
            }
        )
        return {"image": f"{width} x {height}", **{f"{name} ms": 1e3 * t for name, t in times.items()}}

    return [row(321, 481), row(1080, 1920)]


def quality(arguments: argparse.Namespace) -> list[dict]:
    detector, rows = torchtex.load_boundaries().to(arguments.device), []
    for kind in "colour", "grey":
        lines, regions = [], []
        for image, truth in BSDS(arguments.bsds, "val"):
            batch = (image[None] if kind == "colour" else to_grey(image[None])).to(arguments.device)
            lines.append(score_boundaries(detector(batch)[0], truth.boundaries))
            regions.append(score_regions(torchtex.segment_by_boundaries(batch)[0], truth.segmentations))
        scores = sum(lines[1:], lines[0]).scores() | sum(regions[1:], regions[0]).scores()
        names = "ods", "ois", "ap", "threshold", "covering", "pri", "voi"
        rows.append({"images": kind, **{name: scores[name] for name in names}, "region threshold": THRESHOLD})
    return rows


def main() -> None:
    parts = {"half-disc": half_disc, "detect": detect, "quality": quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--bsds", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.part == "quality" and not arguments.bsds:
        parser.error("quality needs --bsds")
    record(f"boundaries-{arguments.part}-{arguments.device}", parts[arguments.part](arguments))


if __name__ == "__main__":
    main()
