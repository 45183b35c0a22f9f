"""The mosaics that unsupervised segmentation is measured on, as lists of `(image, truth)`."""

from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from torchtex import read_image, read_mask
from torchtex.datasets import MosaicFolder

Pairs = list[tuple[Tensor, Tensor]]
SIDE, CROP = 512, 160


def outex(data: Path) -> Pairs:
    truth = _numbered(data / "outex/gt.png")
    return [(read_image(path), truth) for path in sorted((data / "outex/images").glob("*.png"))]


def randen(data: Path) -> Pairs:
    return [
        (read_image(path), _numbered(data / f"randen/idTestIm{path.stem.split('_')[1]}.png"))
        for path in sorted((data / "randen").glob("texture*.png"))
    ]


def mosaics(data: Path) -> Pairs:
    suite = MosaicFolder(data / "mosaics")
    return [suite[index][:2] for index in range(len(suite))]


def single_textures(data: Path) -> Pairs:
    """A crop of each Brodatz plate, of 256 and 512 pixels in turn."""
    plates = [read_image(path) for path in sorted((data / "brodatz").glob("*.gif"))]
    crops = [plate[:, 64:, 64:][:, : 256 << n % 2, : 256 << n % 2] for n, plate in enumerate(plates)]
    return [(crop, torch.zeros(crop.shape[1:], dtype=torch.int64)) for crop in crops]


def unequal_grey(data: Path, seed: int = 1, count: int = 20) -> Pairs:
    return _unequal([read_image(path) for path in sorted((data / "brodatz").glob("*.gif"))], seed, count)


def unequal_colour(data: Path, seed: int = 1, count: int = 20) -> Pairs:
    """The textures are the 40 most even crops of the Berkeley training photographs, one a photograph."""
    crops = [_evenest_crop(read_image(path)) for path in sorted((data / "bsds/images/train").glob("*.jpg"))]
    return _unequal([crop for _, crop in sorted(crops, key=lambda pair: pair[0])[:40]], seed, count)


def _numbered(path: Path) -> Tensor:
    return read_mask(path).unique(return_inverse=True)[1]


def _evenest_crop(image: Tensor) -> tuple[float, Tensor]:
    """The crop whose colour and roughness vary least from block to block, relative to its roughness."""
    roughness = image.mean(0, keepdim=True).diff(dim=2, prepend=image[:1, :, :1]).abs()
    height, width = (side // 32 for side in image.shape[1:])
    maps = torch.cat([image, 4 * roughness])[:, : 32 * height, : 32 * width]
    blocks = adaptive_avg_pool2d(maps, (height, width)).unfold(1, CROP // 32, 1).unfold(2, CROP // 32, 1)
    unevenness = blocks.std((3, 4)).sum(0) / (blocks[-1].mean((2, 3)) - 0.03).clamp(min=1e-6)
    y, x = (32 * int(place) for place in torch.unravel_index(unevenness.argmin(), unevenness.shape))
    return float(unevenness.min()), image[:, y : y + CROP, x : x + CROP]


def _unequal(textures: list[Tensor], seed: int, count: int) -> Pairs:
    """Mosaics of 3 to 12 regions. Each texture is turned, mirrored where it runs out, and not equalised."""
    random, suite = np.random.default_rng(seed), []
    for index in range(count):
        truth = _unequal_layout(3 + index % 10, random)
        image = np.empty((len(textures[0]), SIDE, SIDE), np.float32)
        for label, choice in enumerate(random.choice(len(textures), truth.max() + 1, replace=False)):
            places, angle = np.argwhere(truth == label).T, random.uniform(0, 2 * np.pi)
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            source = turn @ (places - places.mean(1, keepdims=True)) + textures[choice].shape[1] / 2
            for plane, texture in zip(image, textures[choice].numpy(), strict=True):
                plane[*places] = ndimage.map_coordinates(texture, source, mode="mirror")
        suite.append((torch.from_numpy(image).clamp(0, 1), torch.from_numpy(truth)))
    return suite


def _unequal_layout(regions: int, random: np.random.Generator) -> np.ndarray:
    """Wavy Voronoi cells of sites placed at random. The smallest has at least 1.5% of the pixels."""
    while True:
        y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE
        y = y + 0.02 * np.sin(15 * x + 7 * random.random())
        x = x + 0.02 * np.sin(15 * y + 7 * random.random())
        sites = random.random((2, regions)).astype(np.float32)
        truth = ((y[..., None] - sites[0]) ** 2 + (x[..., None] - sites[1]) ** 2).argmin(2)
        if np.bincount(truth.ravel(), minlength=regions).min() >= 0.015 * truth.size:
            return truth
