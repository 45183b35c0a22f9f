"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

import math

from torch import Tensor

from torchtex._checks import check_choice, check_images, check_integer, check_positive
from torchtex._kernels.lbp import METHODS, TABLE_POINTS, WORD_POINTS, lbp_codes
from torchtex.features.descriptor import Descriptor, at_least_single, to_grey


def local_binary_pattern(
    batch: Tensor, points: int = 8, radius: float = 1, method: str = "default", *, compact: bool = False
) -> Tensor:
    """`(B, 1, H, W)` to int64 codes `(B, H, W)`, numbered as in scikit-image.

    Bit p is set where the p-th of `points` on a circle, anticlockwise from the right, is at least the centre.
    For 8 points, `method` is "default" (256 codes), "ror" (rotation invariant, 36), "uniform" (uniform and
    rotation invariant, 10) or "nri_uniform" (uniform and not rotation invariant, 59).
    The "ror" codes have gaps; `compact` renumbers them from 0, for up to 16 points.
    """
    check_images(batch, channels=1)
    _check(points, radius, method)
    if compact and method == "ror":
        check_integer(points, "points, with compact codes,", 1, TABLE_POINTS)
    return lbp_codes(at_least_single(batch.detach())[:, 0], points, radius, method, compact)


def _check(points: int, radius: float, method: str) -> None:
    check_choice(method, "method", METHODS)
    check_integer(points, "points", 1, 1024 if "uniform" in method else WORD_POINTS)
    check_positive(radius, "radius")
    if radius > 1024:
        raise ValueError(f"radius must be at most 1024, got {radius}")


class LBP(Descriptor):
    """Codes from 0 to `bins` - 1, of a grey image or the luma of an RGB one. They have no gradient."""

    def __init__(self, points: int = 8, radius: float = 1, method: str = "ror") -> None:
        super().__init__()
        _check(points, radius, method)
        self.points, self.circle_radius, self.method = points, radius, method
        self.radius = math.ceil(radius)
        self.compact = method == "ror" and points <= TABLE_POINTS
        if self.compact:  # necklaces of two colours, by Burnside's lemma
            self.bins = sum(2 ** math.gcd(turn, points) for turn in range(points)) // points
        else:
            self.bins = {"uniform": points + 2, "nri_uniform": points * (points - 1) + 3}.get(
                method, 2**points
            )

    def describe(self, batch: Tensor) -> Tensor:
        check_images(batch)
        grey = to_grey(at_least_single(batch))
        return local_binary_pattern(grey, self.points, self.circle_radius, self.method, compact=self.compact)

    def extra_repr(self) -> str:
        return f"points={self.points}, radius={self.circle_radius}, method={self.method!r}"
