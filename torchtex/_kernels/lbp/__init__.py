"""Codes of how each pixel compares with the points of a circle around it."""

import math
from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor

from torchtex._graphs import constant
from torchtex._kernels.dispatch import primitive
from torchtex._kernels.filter import reflect

METHODS = ("default", "ror", "uniform", "nri_uniform")
TABLE_POINTS = 16  # up to here, a table gives the code of each pattern
WORD_POINTS = 62  # up to here, a pattern and the number of patterns fit an int64


def lbp_reference(images: Tensor, points: int, radius: float, method: str, compact: bool) -> Tensor:
    """`(N, H, W)` images to int64 codes. Kernels must round just as this does, and so agree to the bit."""
    reach = math.ceil(radius)
    _, height, width = images.shape
    padded = reflect(images, reach, reach, reach, reach)
    slack = images.abs() * -tie_tolerance(images.dtype)

    def is_set(y0: int, y1: int, x0: int, x1: int, *weights: float) -> Tensor:
        a, b, c, d = (
            padded[:, reach + y :, reach + x :][:, :height, :width] for y in (y0, y1) for x in (x0, x1)
        )
        if (y0, x0) == (y1, x1):
            return a >= images
        a, b, c, d = (
            (corner - images) * weight for corner, weight in zip((a, b, c, d), weights, strict=True)
        )
        return (a + d) + (b + c) >= slack  # this order is the same after a quarter turn

    bits = (is_set(*sample) for sample in circle(points, radius))
    if compact and method == "ror":
        return constant(code_table, images, points, method, compact)[encode(bits, points, "default")].long()
    return encode(bits, points, method)


def tie_tolerance(dtype: torch.dtype) -> float:
    """An interpolated point this share of the centre below it is a tie: the pixels were rounded as much."""
    return 2 * torch.finfo(dtype).eps


@lru_cache
def circle(points: int, radius: float) -> tuple[tuple[int, int, int, int, float, float, float, float], ...]:
    """For each point, the two rows and two columns around it, and the weights of those four pixels."""
    samples = []
    for angle in (2 * math.pi * point / points for point in range(points)):
        y, x = round(-radius * math.sin(angle), 5), round(radius * math.cos(angle), 5)
        (y0, y1, v), (x0, x1, u) = (
            (int(t), int(math.copysign(math.ceil(abs(t)), t)), abs(t) % 1) for t in (y, x)
        )
        samples.append((y0, y1, x0, x1, (1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u))
    return tuple(samples)


def encode(bits: Iterable[Tensor], points: int, method: str) -> Tensor:
    first = previous = next(bits := iter(bits))
    if "uniform" not in method:
        pattern = first.long()
        for point, bit in enumerate(bits, 1):
            pattern = pattern + bit * (1 << point)
        code = pattern
        for _ in range(points - 1 if method == "ror" else 0):
            pattern = pattern // 2 + pattern % 2 * (1 << (points - 1))
            code = code.minimum(pattern)
        return code
    # A uniform pattern has at most one run of ones, which starts `turn` points short of a full circle.
    ones = first.int()
    runs, turn = torch.zeros_like(ones), torch.zeros_like(ones)
    for point, bit in enumerate(bits, 1):
        starts, previous = bit & ~previous, bit
        ones += bit.int()
        runs += starts.int()
        turn += starts.int() * (points - point)
    runs += (first & ~previous).int()
    if method == "uniform":
        return ones.where(runs <= 1, points + 1).long()
    return (1 + (ones - 1) * points + turn).clamp(min=0).where(runs <= 1, points * (points - 1) + 2).long()


def code_table(points: int, method: str, compact: bool, device: torch.device) -> Tensor:
    """The int32 code of every pattern of up to `TABLE_POINTS` points."""
    patterns = torch.arange(1 << points, device="cpu")
    codes = encode((patterns // (1 << point) % 2 == 1 for point in range(points)), points, method)
    if compact and method == "ror":
        codes = (codes == patterns).cumsum(0)[codes] - 1  # the rank among the least rotations
    return codes.int().to(device)


def empty_codes(images: Tensor, *_: object) -> Tensor:
    return images.new_empty(images.shape, dtype=torch.int64)


lbp_codes = primitive("lbp_codes", lbp_reference, empty_codes)
