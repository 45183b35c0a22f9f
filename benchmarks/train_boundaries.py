"""Make the shipped boundary weights again, from BSDS `train` alone.

python -m benchmarks.train_boundaries BSDS_FOLDER [RECIPE ...] [--threshold]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from scipy.ndimage import distance_transform_cdt
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

import torchtex
from benchmarks.common import timed
from torchtex.boundaries.loading import WEIGHTS
from torchtex.datasets import BSDS, make_mosaics
from torchtex.features.descriptor import to_grey
from torchtex.features.filtering import gaussian_blur, reflect_pad
from torchtex.metrics import score_regions

STEPS = 6000
TEXTURES, PATCH = 72, 80
MOSAICS = 40

Pairs = list[tuple[Tensor, Tensor]]


def cut_textures(photographs: Pairs) -> list[Tensor]:
    """The most evenly textured squares that no annotator divided, one a photograph, mirrored outwards."""
    found = []
    for image, masks in photographs:
        grey = to_grey(image[None])
        energy = avg_pool2d((grey - gaussian_blur(grey, 2)).abs(), 16, 8)
        weakest = -max_pool2d(-energy, PATCH // 8 - 1, 1)[0, 0]
        borders = (masks[:, 1:, 1:] != masks[:, :-1, :-1]).any(0)
        room = torch.from_numpy(distance_transform_cdt(~borders.numpy()))[PATCH // 2 :: 8, PATCH // 2 :: 8]
        score = weakest * (room[: weakest.shape[0], : weakest.shape[1]] > PATCH // 2)
        y, x = (8 * index for index in divmod(int(score.argmax()), score.shape[1]))
        found.append((float(score.max()), image[None, :, y : y + PATCH, x : x + PATCH]))
    found.sort(key=lambda pair: -pair[0])
    return [reflect_pad(patch, 2 * PATCH)[0] for _, patch in found[:TEXTURES]]


def cut_mosaics(photographs: Pairs) -> Pairs:
    """Grey mosaics of those textures. Most are equalised, so that only texture shows their borders."""
    textures = [to_grey(texture[None])[0] for texture in cut_textures(photographs)]
    textures += [texture.mT for texture in textures]
    options = {"classes": (3, 4, 5, 6), "size": 256}
    suite = make_mosaics(textures, MOSAICS * 3 // 4, equalise=True, **options)
    suite += make_mosaics(textures, MOSAICS // 4, seed=1, **options)
    return [(mosaic.image, mosaic.truth) for mosaic in suite]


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
    return torchtex.fit_boundaries(images, masks, recipe=name, steps=steps, pretrained=False).cpu()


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
        # A few coefficients need few photographs.
        pairs = (
            photographs + mosaics if name == "default" else mosaics if "brodatz" in name else photographs[::4]
        )
        detector, seconds = timed(lambda: train(name, pairs, arguments.steps, arguments.device))  # noqa: B023
        detector.save(arguments.output / f"{name}.safetensors")
        print(f"{name}: {len(pairs)} images, {seconds:.0f} s", flush=True)
        if arguments.threshold and name == "default":
            print("region threshold {:.2f}, covering {:.3f}".format(*best_threshold(photographs, detector)))


if __name__ == "__main__":
    main()
