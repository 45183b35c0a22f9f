"""The scale of a model's training images, and refusing images that are plainly on another.

Another exposure changes values a few times over. Another bit depth changes them 16 times or more.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

from torchtex._preparation import sample_pixels

BRIGHTEST, DARKEST = 7, 10  # how many times larger or smaller than in training an image's values may be
SIGNED = 0.49, 0.57  # where data of up to 12 bits lies, when it is stored as int16
TAIL = 0.05  # of the pixels, at each end, that may be wild
SAMPLED_PIXELS = 1024
PATCHES = 8  # along each side of a training image, of which the darkest is noted


class Scale(NamedTuple):
    low: float
    high: float
    darkest: float  # the peak of the darkest patch: an image that dark may just be an empty field
    eight_bit: bool

    def check(self, batch: Tensor) -> None:
        """Raise ValueError for the first of the images `(B, C, H, W)` that is on another scale."""
        for index, (low, high, eight_bit) in enumerate(_ranges(batch).tolist()):
            if low < high and not (eight_bit and self.eight_bit) and self.differs(low, high, eight_bit):
                name = "the image" if len(batch) == 1 else f"image {index} of the batch"
                raise ValueError(
                    f"{name} is on another scale than the model's training images: its values lie from "
                    f"{low:.3g} to {high:.3g}, and theirs from {self.low:.3g} to {self.high:.3g}. Integers "
                    "count as shares of their type's range, so convert it to their type and bit depth, "
                    "rescale it to their range, or fit a model to images like it"
                )

    def differs(self, low: float, high: float, eight_bit: bool) -> bool:
        peak, own_peak = max(-low, high), max(-self.low, self.high)
        if peak > BRIGHTEST * own_peak > 0:
            return True
        if peak < own_peak / DARKEST and not (eight_bit and own_peak < BRIGHTEST):
            return self.eight_bit or peak < self.darkest / 2
        signed, own_signed = (SIGNED[0] < a and b < SIGNED[1] for a, b in ((low, high), self[:2]))
        if signed and not own_signed and not eight_bit:
            return high - low < (self.high - self.low) / DARKEST
        return own_signed and not signed and 0 < self.high - self.low < (high - low) / DARKEST


def scale_of(images: Sequence[Tensor]) -> Scale:
    """The scale of `(1, C, H, W)` images that have no missing pixels."""
    lows, highs, eight_bit = torch.cat([_ranges(image, 16 * SAMPLED_PIXELS, 0.001) for image in images]).T
    peaks = torch.cat(
        [adaptive_max_pool2d(image[..., ::2, ::2].abs().amax(1), PATCHES).flatten() for image in images]
    )
    darkest = peaks.where(peaks > 0, peaks.max()).min()
    return Scale(float(lows.min()), float(highs.max()), float(darkest), bool(eight_bit.all()))


def check_one_scale(named: Mapping[str, Tensor]) -> None:
    """Refuse training images `(1, C, H, W)` that mix 8 bits with plainly another scale."""
    ranges = {name: _ranges(image)[0].tolist() for name, image in named.items()}
    if not (plain := [name for name, (low, high, eight_bit) in ranges.items() if eight_bit and low < high]):
        return
    scale = Scale(min(ranges[name][0] for name in plain), max(ranges[name][1] for name in plain), 0, True)
    for name, (low, high, eight_bit) in ranges.items():
        if low < high and not eight_bit and scale.differs(low, high, False):
            raise ValueError(
                f"{name} is on another scale than {plain[0]}: its values lie from {low:.3g} to {high:.3g}, "
                f"and the 8-bit images' from {scale.low:.3g} to {scale.high:.3g}. Give all one bit depth"
            )


def _ranges(batch: Tensor, count: int = SAMPLED_PIXELS, tail: float = TAIL) -> Tensor:
    """`(B, 3)`: the ends of the bulk of each image's values, and whether all are multiples of 1 / 255.

    Its very least and greatest values take no part, since a frame, a data bar or a blank holds those.
    """
    values = sample_pixels(batch, max(count // batch.shape[1], 64)).flatten(1).float()
    finite = values.isfinite()
    least, greatest = values.where(finite, torch.inf).amin(1), values.where(finite, -torch.inf).amax(1)
    inner = (least[:, None] < values) & (values < greatest[:, None])
    bulk = values.where(inner | (finite & ~inner.any(1, keepdim=True)), torch.nan)
    ends = bulk.nanquantile(values.new_tensor([tail, 1 - tail]), 1)
    levels = values.where(finite, 0) * 255
    eight_bit = ((levels - levels.round()).abs().amax(1) < 1e-3) & (least >= 0) & (greatest <= 1)
    return torch.cat([ends, eight_bit[None]]).T
