"""Inputs of any shape, made from scikit-image's photographs. Large ones repeat, so their content is alike."""

import copy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import skimage.data
import torch
from torch import Tensor
from torch.nn.functional import interpolate

import torchtex
from benchmarks.speed.table import Case

SIDE = 512  # of what repeats
DEPTH = 16  # features a pixel


def tiled(tile: Tensor, at: Case) -> Tensor:
    """`(..., h, w)` to `(B, ..., H, W)`. Each image starts a little further along."""
    rows, columns = (torch.arange(side) for side in at.size)
    tile = tile.to(at.device)
    band = tile[..., rows % tile.shape[-2], :]
    return torch.stack([band[..., (columns + 37 * index) % tile.shape[-1]] for index in range(at.batch)])


def grey(at: Case) -> Tensor:
    return tiled(_grey_tile(), at)


def colour(at: Case) -> Tensor:
    return tiled(torch.from_numpy(skimage.data.coffee()).permute(2, 0, 1) / 255, at)


def features(at: Case) -> Tensor:
    return tiled(_feature_tile(), at)


def points(at: Case) -> Tensor:
    """`(N, DEPTH)`: the 4 x 4 patches at one pixel in 16, as many as a fit would sample of the image."""
    patches = torchtex.image_patches(torch.stack(textures(3)), 4).movedim(1, -1).flatten(0, 2)
    return patches[_shuffled(len(patches))[: at.pixels // 16]].to(at.device)


def centres(at: Case, textons: int) -> Tensor:
    return _centres(textons).to(at.device)


def codes(at: Case, textons: int) -> Tensor:
    return tiled(_code_tile(textons), at)


def histograms(at: Case, classes: int, textons: int) -> Tensor:
    """`(classes, textons)`: those of bands of `codes`, with no empty bin."""
    counts = torchtex.one_histogram(_code_tile(textons).tensor_split(classes), textons)[:, 0] + 1e-4
    return (counts / counts.sum(1, keepdim=True)).to(at.device)


def truth(at: Case, classes: int) -> Tensor:
    return tiled(_layout(classes, tuple(min(side, SIDE) for side in at.size)), at)


def mosaic(at: Case, classes: int) -> Tensor:
    return tiled(torch.cat(textures(classes)), at).gather(1, truth(at, classes)[:, None])


def samples(at: Case, classes: int) -> list[Tensor]:
    """Of half the image's side, up to 256."""
    height, width = (min(side, SIDE) // 2 for side in at.size)
    return [texture[:, -height:, -width:].contiguous().to(at.device) for texture in textures(classes)]


def model(classes: int, recipe: str = "default", device: str = "cpu") -> torchtex.Segmenter:
    """Fitted on the CPU, so that every device has the same."""
    return copy.deepcopy(_model(classes, recipe)).to(device)


def labels(at: Case, classes: int) -> Tensor:
    """A result to score: the `truth`, with its borders moved by a few pixels of noise."""
    shifts = (8 * _grey_tile()[0]).long()
    choices = torch.stack([truth(at, classes).roll((step - 4, 4 - step), (1, 2)) for step in (0, 4, 8)])
    return choices.gather(0, tiled(shifts % 3, at)[None])[0]


def strengths(at: Case) -> Tensor:
    """`(B, H, W)` broad boundary strengths of the colour photograph."""
    return tiled(_strength_tile(), at)


def array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True)


def scratch() -> Path:
    """An empty folder that lasts until the run ends."""
    return Path(mkdtemp(dir=_scratch_root().name))


@cache
def textures(count: int) -> list[Tensor]:
    """Brick, grass and gravel, then the same turned, enlarged and darkened. Each is `(1, SIDE, SIDE)`."""
    made = []
    for index in range(count):
        photograph, step = _photograph(("brick", "grass", "gravel")[index % 3]), index // 3
        zoomed = interpolate(photograph[None], scale_factor=1 + step % 3, mode="bilinear")[0, :, :SIDE, :SIDE]
        made.append(zoomed.rot90(step, (1, 2)) ** (1 + step // 3 / 2))
    return made


@cache
def _model(classes: int, recipe: str) -> torchtex.Segmenter:
    return torchtex.fit_samples(samples(Case(), classes), recipe=recipe)


@cache
def _photograph(name: str) -> Tensor:
    return torch.from_numpy(getattr(skimage.data, name)())[None] / 255


@cache
def _grey_tile() -> Tensor:
    quarters = [_photograph(name)[:, 128:384, 128:384] for name in ("gravel", "brick", "grass", "camera")]
    return torch.cat([torch.cat(quarters[:2], 2), torch.cat(quarters[2:], 2)], 1)


@cache
def _feature_tile() -> Tensor:
    responses = torchtex.RingWedge(DEPTH // 2, DEPTH // 2)(_grey_tile())
    return responses / responses.std()


@cache
def _centres(textons: int) -> Tensor:
    vectors = _feature_tile().flatten(1).T
    return torchtex.kmeans(vectors[_shuffled(len(vectors))[:8192]], textons, iterations=5)


@cache
def _code_tile(textons: int) -> Tensor:
    return torchtex.assign_textons(_feature_tile()[None], _centres(textons))[0]


@cache
def _strength_tile() -> Tensor:
    return torchtex.load_boundaries()(colour(Case((400, 600))), thin=False)[0]


@cache
def _layout(classes: int, size: tuple[int, int]) -> Tensor:
    return torchtex.datasets.make_layout("irregular", classes, size)


@cache
def _shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


@cache
def _scratch_root() -> TemporaryDirectory:
    return TemporaryDirectory()
