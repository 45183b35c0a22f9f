"""Every primitive with arguments to try it on. Sizes are odd and cross the kernels' tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import torch
from torch.utils._pytree import tree_map_only

from torchtex._kernels import (
    borrow,
    chi2,
    filter,
    filter_fft,
    gaussian,
    glcm,
    half_disc,
    halve,
    lab,
    lbp,
    nearest,
    perceptron,
    region_pairs,
    softmax,
    votes,
    window,
)
from torchtex.tables.regions import Regions


@dataclass
class Case:
    name: str
    reference: Callable
    label: str
    make: Callable
    tolerance: float = 1e-5

    def __str__(self):
        return f"{self.name}-{self.label}"

    @property
    def operator(self):
        return getattr(torch.ops.torchtex, self.name).default

    @property
    def has_triton(self):
        return self.has_kernel("cuda")

    def has_kernel(self, backend):
        module = find_spec(f"{self.reference.__module__}.{backend}")
        return bool(module) and f"def {self.name}(" in Path(module.origin).read_text(encoding="utf-8")

    def kernel(self, backend):
        return getattr(import_module(f"{self.reference.__module__}.{backend}"), self.name)

    def arguments(self, device):
        torch.manual_seed(1)
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), self.make())


def codes(bins, *shape):
    return torch.randint(bins, shape)


def histograms(*shape):
    sparse = torch.rand(shape) * (torch.rand(shape) < 0.7)
    return sparse / sparse.sum(-1, keepdim=True).clamp(min=1e-9)


def holed(*shape):
    """Random images with a NaN and an infinity."""
    images = torch.rand(shape)
    images[0, 1, 2], images[-1, -1, -3] = torch.nan, torch.inf
    return images


def eight_bit(*shape):
    """Few grey levels, so that interpolated points often tie with the centre."""
    return (100 + codes(4, *shape)) / 255


def greys(levels, *shape):
    """Levels, and -1 for missing pixels."""
    return torch.randint(-1, levels, shape, dtype=torch.int32)


def regions(count, *shape):
    """The runs and bounds of scattered regions."""
    found = Regions.labelled(codes(count + 1, *shape))
    return found.runs, found.bounds


def whole(*shape):
    found = Regions.whole(torch.Size(shape), 1, "cpu")
    return found.runs, found.bounds


def gaussians(groups, members, depth):
    whitening = torch.randn(groups, members, depth, depth).tril() / depth
    return torch.randn(groups, members, depth), whitening, torch.randn(groups, members)


def network(count, height, width, depths, units, make=torch.randn):
    """A pyramid of maps and the layers over it, as `perceptron` takes them."""
    sides = [(-(-height // 2**level), -(-width // 2**level)) for level in range(len(depths))]
    finest, *coarser = (make(count, depth, *side) for depth, side in zip(depths, sides, strict=True))
    return finest, coarser, [make(a + 1, b) / a**0.5 for a, b in pairwise([sum(depths), *units])]


def cases(name, reference, tolerance=1e-5, **makers):
    return [Case(name, reference, label, make, tolerance) for label, make in makers.items()]


CASES = [
    *cases(
        "borrow_missing",
        borrow.reference,
        one_pixel=lambda: (torch.full((1, 1, 1), torch.nan),),
        sparse=lambda: (torch.rand(1, 70, 81).masked_fill(torch.rand(70, 81) < 0.95, torch.nan),),
        plain=lambda: (holed(2, 9, 131),),
    ),
    *cases(
        "gaussian_score",
        gaussian.reference,
        one_value=lambda: (torch.randn(1, 1, 1, 1), *gaussians(1, 1, 1)),
        in_parts=lambda: (torch.randn(1, 70, 1, 7), *gaussians(1, 2, 70)),
        deep=lambda: (torch.randn(1, 49, 5, 7), *gaussians(3, 1, 49)),
        many_groups=lambda: (torch.randn(1, 3, 2, 7), *gaussians(37, 1, 3)),
        many_members=lambda: (holed(4, 3, 7).nan_to_num(torch.nan, 0)[None], *gaussians(7, 6, 4)),
        plain=lambda: (torch.randn(2, 25, 13, 11), *gaussians(2, 3, 25)),
    ),
    *cases(
        "perceptron",
        perceptron.reference,
        one_pixel=lambda: network(1, 1, 1, [1], [3, 1]),
        three_layers=lambda: network(1, 12, 20, [4, 7, 9], [50, 26, 25]),
        plain=lambda: network(2, 9, 37, [4, 35, 2], [96, 5]),
    ),
    *cases(
        "nearest_centre",
        nearest.reference,
        one_centre=lambda: (torch.randn(1, 1, 1, 1), torch.randn(1, 1)),
        ties=lambda: (codes(4, 1, 2, 9, 9).float(), codes(4, 70, 2).float()),
        far_from_zero=lambda: (torch.randn(1, 3, 15, 17) + 1e4, torch.randn(9, 3) + 1e4),
        deep=lambda: (torch.randn(1, 49, 7, 23), torch.randn(130, 49)),
        plain=lambda: (torch.randn(2, 16, 13, 31), torch.randn(64, 16)),
    ),
    *cases(
        "affine_softmax",
        softmax.reference,
        one_share=lambda: (torch.randn(1, 1, 1), torch.randn(1), torch.randn(1, 1), torch.randn(1)),
        cold=lambda: (codes(4, 1, 2, 40).float(), torch.ones(2), 1e6 * codes(9, 6, 2), torch.zeros(6)),
        missing=lambda: (holed(2, 3, 21), torch.randn(3), torch.randn(5, 3), torch.randn(5)),
        plain=lambda: (torch.randn(2, 7, 300), torch.randn(7), torch.randn(34, 7), torch.randn(34)),
    ),
    *cases(
        "pixel_products",
        softmax.products_reference,
        one_pixel=lambda: (torch.randn(1, 1, 1), torch.randn(1, 1, 1)),
        long=lambda: (torch.randn(1, 3, 2100) / 40, torch.randn(1, 2, 2100)),
        plain=lambda: (torch.randn(2, 33, 70), torch.randn(2, 17, 70)),
    ),
    *cases(
        "chi2_distance",
        chi2.reference,
        missing=lambda: (holed(2, 3, 5), histograms(1, 3)),
        plain=lambda: (histograms(2, 531, 7).mT.contiguous(), histograms(3, 7)),
    ),
    *cases(
        "halve_maps",
        halve.reference,
        smallest=lambda: (torch.randn(1, 1, 4, 4),),
        missing=lambda: (holed(2, 8, 12).nan_to_num(torch.nan, 0)[None],),
        plain=lambda: (torch.randn(2, 3, 10, 74),),
    ),
    *cases(
        "window_mean",
        window.mean_reference,
        one_pixel=lambda: (torch.randn(1, 1, 1, 1), 5, False),
        past_the_image=lambda: (torch.randn(1, 2, 5, 3), 20, True),
        window_of_one=lambda: (torch.randn(1, 1, 3, 4), 1, False),
        long=lambda: (torch.randn(1, 1, 45, 131), 37, False),
        missing=lambda: (holed(2, 9, 11)[None], 3, True),
        even_transposed=lambda: (torch.randn(1, 2, 70, 9), 4, True),
        plain=lambda: (torch.randn(2, 2, 67, 21), 6, False),
    ),
    *cases(
        "window_histogram",
        window.histogram_reference,
        past_the_image=lambda: (codes(3, 1, 4, 6), 3, 101),
        plain=lambda: (codes(19, 2, 35, 67), 19, 6),
    ),
    *cases(
        "window_score",
        window.score_reference,
        one_pixel=lambda: (codes(2, 1, 1, 1), histograms(1, 1, 2), 3, None),
        window_of_one=lambda: (codes(5, 1, 3, 9), histograms(2, 1, 5), 1, None),
        wide=lambda: (codes(9, 1, 2, 530), histograms(2, 1, 9), 24, None),
        many_bins=lambda: (codes(300, 1, 5, 19), histograms(2, 1, 300), 5, None),
        embedded=lambda: (codes(20, 1, 66, 13), torch.rand(2, 2, 7), 8, torch.rand(20, 7)),
        plain=lambda: (codes(36, 2, 67, 66), histograms(2, 2, 36), 7, None),
    ),
    *cases(
        "half_disc_chi2",
        half_disc.reference,
        past_the_image=lambda: (codes(3, 1, 2, 3), 3, 10, 8),
        many_bins=lambda: (codes(150, 1, 3, 10), 150, 2, 3),
        many_orientations=lambda: (codes(5, 1, 4, 9), 5, 4, 17),
        plain=lambda: (codes(19, 2, 7, 19), 19, 3, 8),
    ),
    *cases(
        "filter_direct",
        filter.direct_reference,
        past_the_image=lambda: (torch.rand(1, 1, 3), torch.randn(1, 4, 9)),
        missing=lambda: (holed(1, 6, 9), torch.randn(18, 3, 2)),
        plain=lambda: (torch.rand(2, 3, 531), torch.randn(5, 3, 3)),
    ),
    *cases(
        "filter_separable",
        filter.separable_reference,
        past_the_image=lambda: (torch.rand(1, 2, 1), torch.rand(1, 7), torch.rand(1, 5)),
        tall=lambda: (torch.rand(1, 3, 70), torch.rand(1, 45) / 20, torch.rand(1, 3)),
        long=lambda: (torch.rand(2, 5, 70), torch.randn(2, 6), torch.randn(2, 9)),
        two_passes=lambda: (holed(2, 26, 25), torch.randn(2, 17) / 4, torch.randn(2, 14) / 4),
        missing=lambda: (holed(1, 23, 131), torch.randn(1, 13), torch.randn(1, 4)),
        plain=lambda: (torch.rand(1, 66, 7), torch.randn(3, 2), torch.randn(3, 3)),
    ),
    *cases(
        "filter_energy",
        filter.energy_reference,
        past_the_image=lambda: (torch.rand(1, 2, 3), torch.rand(1, 7), torch.rand(1, 5), 9),
        wide=lambda: (holed(1, 3, 530).nan_to_num(torch.nan, 0), torch.randn(2, 1), torch.randn(2, 3), 4),
        plain=lambda: (torch.rand(1, 69, 7), torch.randn(2, 2), torch.randn(2, 1), 7),
    ),
    *cases(
        "filter_fft",
        filter_fft.fft_reference,
        past_the_image=lambda: (torch.rand(1, 2, 1), torch.randn(1, 20, 5) / 10, 1, 2),
        missing=lambda: (holed(2, 9, 20), torch.randn(4, 5, 4), 2, 2),
        largest_of_six=lambda: (torch.rand(1, 11, 150), torch.randn(12, 3, 7), 6, torch.inf),
        plain=lambda: (torch.rand(2, 7, 131), torch.randn(3, 9, 9) / 3, 1, 2),
    ),
    *cases(
        "filter_half",
        filter_fft.fft_reference,
        tolerance=3e-3,
        past_the_image=lambda: (torch.rand(1, 2, 1), torch.randn(1, 20, 5) / 10, 1, 2),
        missing=lambda: (holed(2, 9, 20), torch.randn(4, 5, 4) / 4, 2, 2),
        far_from_zero=lambda: (torch.rand(1, 9, 9) + 300, torch.randn(3, 9, 9) / 9, 3, 1),
        plain=lambda: (torch.rand(2, 11, 131), torch.randn(3, 9, 12) / 10, 1, 2),
    ),
    *cases(
        "srgb_to_lab",
        lab.reference,
        tolerance=2e-4,
        every_grey=lambda: (torch.linspace(-0.5, 1.5, 2001).view(1, 1, 1, -1),),
        missing=lambda: (holed(3, 4, 5).nan_to_num(torch.nan, 0)[None],),
        plain=lambda: (torch.rand(2, 3, 23, 31) ** 2,),
    ),
    *cases(
        "direction_votes",
        votes.reference,
        flat=lambda: (torch.zeros(1, 1, 3, 2, 2), torch.ones(1), 2, 9),
        missing=lambda: (holed(3, 4, 5).nan_to_num(torch.nan, 0).flip(0)[None, None], torch.ones(1), 3, 2),
        plain=lambda: (torch.randn(2, 2, 3, 9, 231).index_fill(2, torch.tensor(0), 1), torch.rand(2), 8, 5),
    ),
    *cases(
        "lbp_codes",
        lbp.lbp_reference,
        past_the_image=lambda: (torch.rand(1, 2, 1), 5, 2.5, "nri_uniform", False),
        missing=lambda: (holed(1, 6, 9), 8, 1, "default", False),
        long_ror=lambda: (eight_bit(1, 4, 33), 18, 2, "ror", False),
        long_uniform=lambda: (eight_bit(1, 4, 99).cumsum(2), 17, 1, "uniform", False),
        two_words=lambda: (eight_bit(1, 4, 99), 33, 1, "nri_uniform", False),
        plain=lambda: (eight_bit(2, 5, 131), 8, 1, "ror", True),
    ),
    *cases(
        "region_pair_totals",
        region_pairs.totals_reference,
        long_lines=lambda: (
            greys(5, 1, 1, 2, 2500).to(torch.int8),
            *whole(1, 2, 2500),
            5,
            [0, 1, -1, 0, 0, 3],
        ),
        past_the_image=lambda: (greys(3, 1, 1, 4, 5), *regions(2, 1, 4, 5), 3, [0, 0, 5, 1, 0, 0, 0, 3, -4]),
        few_pairs=lambda: (greys(99, 1, 2, 9, 9) % 70 - 1, *regions(2, 2, 9, 9), 99, [0, 0, 1, 1, 1, 0]),
        many_pairs=lambda: (greys(2, 1, 1, 300, 400), *regions(1, 1, 300, 400), 2, [0, 0, 1]),
        plain=lambda: (greys(9, 2, 4, 7, 11), *regions(3, 4, 7, 11), 9, [0, 0, 1, 1, -1, 1, 2, 0, -2]),
    ),
    *cases(
        "region_pair_moments",
        region_pairs.moments_reference,
        past_the_image=lambda: (torch.rand(1, 1, 4, 5), *regions(2, 1, 4, 5), [0, 0, 5, 1, 0, 0, 0, 3, -4]),
        missing=lambda: (holed(2, 5, 70).nan_to_num(torch.nan, 0)[None], *whole(2, 5, 70), [0, 1, -2]),
        plain=lambda: (torch.rand(2, 4, 7, 11), *regions(3, 4, 7, 11), [0, 0, 1, 1, -1, 1, 2, 0, -2]),
    ),
    *cases(
        "glcm_statistics",
        glcm.glcm_reference,
        no_pair=lambda: (greys(2, 1, 1, 1), 3, 2, [0, 1], [5, 0], torch.float32),
        far_and_even=lambda: (greys(40, 1, 3, 9), 4, 40, [0, 3, -2, 1, 3, 0], [0, 16], torch.float64),
        every_statistic=lambda: (greys(9, 1, 5, 9), 5, 9, [0, 1, 2, -1], [*range(17)][::-1], torch.float32),
        nearly_flat=lambda: (greys(1, 1, 2, 6) + 200, 5, 201, [0, 1], [*range(10)], torch.float32),
        flat=lambda: (torch.full((1, 2, 4), 255).int(), 3, 256, [0, 1], [*range(17)], torch.float32),
        plain=lambda: (greys(4, 1, 6, 35), 3, 4, [0, 1, 1, 1, 1, 0, 1, -1], [1, 7, 4, 2, 5], torch.float32),
    ),
]
