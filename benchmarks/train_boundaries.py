"""Make the shipped boundary weights again, from BSDS `train` alone.

python -m benchmarks.train_boundaries BSDS_FOLDER [RECIPE ...] [--threshold]
"""

import argparse
import math
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import torch
from scipy.ndimage import distance_transform_cdt
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, max_pool2d

import torchtex
from benchmarks.common import timed
from torchtex.boundaries.loading import WEIGHTS, blank_detector
from torchtex.boundaries.network_training import initialise
from torchtex.datasets import BSDS, make_mosaics
from torchtex.features.descriptor import to_grey
from torchtex.features.filtering import gaussian_blur
from torchtex.metrics import score_regions

STEPS, DEEP_STEPS = 12_000, 1800
TEXTURES, PATCH = 72, 80
MOSAICS = 60
ZOOMS = (0.7, 1.35)

Pairs = list[tuple[Tensor, Tensor]]


def cut_textures(photographs: Pairs) -> list[Tensor]:
    """The most evenly textured squares that no annotator divided, one a photograph."""
    found = []
    for image, masks in photographs:
        grey = to_grey(image[None])
        energy = avg_pool2d((grey - gaussian_blur(grey, 2)).abs(), 16, 8)
        weakest = -max_pool2d(-energy, PATCH // 8 - 1, 1)[0, 0]
        borders = (masks[:, 1:, 1:] != masks[:, :-1, :-1]).any(0)
        room = torch.from_numpy(distance_transform_cdt(~borders.numpy()))[PATCH // 2 :: 8, PATCH // 2 :: 8]
        score = weakest * (room[: weakest.shape[0], : weakest.shape[1]] > PATCH // 2)
        y, x = (8 * index for index in divmod(int(score.argmax()), score.shape[1]))
        found.append((float(score.max()), grey[..., y : y + PATCH, x : x + PATCH]))
    found.sort(key=lambda pair: -pair[0])
    return [patch for _, patch in found[:TEXTURES]]


def spread(patch: Tensor, angle: float) -> Tensor:
    """A `(1, 1, H, W)` patch, turned and mirrored outwards to five times its side."""
    cos, sin = 5 * math.cos(angle), 5 * math.sin(angle)
    grid = affine_grid(torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]]), [1, 1, 5 * PATCH, 5 * PATCH], False)
    return grid_sample(patch, grid, "bicubic", "reflection", False)[0].clamp(0, 1)


def cut_mosaics(photographs: Pairs) -> Pairs:
    """Grey mosaics of those textures. Most are equalised, so that only texture shows their borders."""
    patches = cut_textures(photographs)
    textures = [spread(patch, angle) for n, patch in enumerate(patches) for angle in (n % 2 * math.pi / 2, n)]
    options = {"classes": (3, 4, 5, 6), "size": 256}
    suite = make_mosaics(textures, MOSAICS * 3 // 4, equalise=True, **options)
    suite += make_mosaics(textures, MOSAICS // 4, seed=1, **options)
    return [(mosaic.image, mosaic.truth) for mosaic in suite]


def zoomed(photographs: Pairs) -> Pairs:
    """Each photograph at one other size."""
    return [
        (
            interpolate(image[None], scale_factor=zoom, mode="bilinear", antialias=True)[0],
            interpolate(masks[None].float(), scale_factor=zoom, mode="nearest-exact")[0].short(),
        )
        for (image, masks), zoom in zip(photographs, cycle(ZOOMS))
    ]


def examples(name: str, photographs: Pairs, mosaics: Pairs) -> Pairs:
    if name == "default":
        return photographs + zoomed(photographs) + mosaics
    if name == "deep":
        return photographs
    return mosaics if "brodatz" in name else photographs[::4]  # a few coefficients need few photographs


def best_threshold(photographs: Pairs, detector: torchtex.BoundaryDetector) -> tuple[float, float]:
    """The cut of the region hierarchy with the best covering, and that covering."""
    thresholds, counts = [step / 50 for step in range(8, 26)], []
    for image, masks in photographs:
        hierarchy = torchtex.region_hierarchy(detector(image[None], thin=False)[0])
        counts.append(score_regions([hierarchy.cut(threshold=each) for each in thresholds], masks))
    covering = sum(counts[1:], counts[0]).curves()["covering"]
    return thresholds[covering.argmax()], covering.max()


def train(name: str, pairs: Pairs, steps: int, device: str) -> torchtex.BoundaryDetector:
    images, masks = [image.to(device) for image, _ in pairs], [mask for _, mask in pairs]
    if name == "deep":
        start = start_deep(torchtex.load_boundaries())
        return torchtex.fit_boundaries(
            images, masks, steps=steps * DEEP_STEPS // STEPS, pretrained=start
        ).cpu()
    return torchtex.fit_boundaries(images, masks, recipe=name, steps=steps, pretrained=False).cpu()


def start_deep(default: torchtex.BoundaryDetector) -> torchtex.BoundaryDetector:
    """The default, with random layers for the tokens that change nothing until they are trained."""
    detector = blank_detector(torchtex.BOUNDARY_RECIPES["deep"])
    initialise(detector.network, torch.Generator().manual_seed(0))
    detector.network.kernels["guide"].zero_()
    detector.load_state_dict(default.state_dict(), strict=False)
    return detector


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path)
    parser.add_argument("recipes", nargs="*", default=list(torchtex.BOUNDARY_RECIPES))
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threshold", action="store_true", help="print the default's best region threshold")
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args(argv)
    photographs = [(image, truth.segmentations.short()) for image, truth in BSDS(arguments.bsds, "train")]
    mosaics = cut_mosaics(photographs)
    for name in arguments.recipes:
        pairs = examples(name, photographs, mosaics)
        detector, seconds = timed(partial(train, name, pairs, arguments.steps, arguments.device))
        detector.save(arguments.output / f"{name}.safetensors")
        print(f"{name}: {len(pairs)} images, {seconds:.0f} s", flush=True)
        if arguments.threshold and name == "default":
            print("region threshold {:.2f}, covering {:.3f}".format(*best_threshold(photographs, detector)))


if __name__ == "__main__":
    main()
