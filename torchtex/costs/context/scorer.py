"""The default scorer, and how it is fitted to samples or to masks."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._kernels.filter import reflect
from torchtex.costs.context.bands import Bands
from torchtex.costs.context.collage import CELLS, collages
from torchtex.costs.context.cues import CELL
from torchtex.costs.context.nuisances import unevenness
from torchtex.costs.context.stack import Stack
from torchtex.costs.context.tuning import (
    AFTER_NETWORK,
    AFTER_PATCHES,
    CONNECTIVITY,
    errors,
    handicap,
    hold_out,
)
from torchtex.costs.examples import Example, draw_vectors
from torchtex.costs.scorer import Scorer, Setting
from torchtex.recipes import Recipe

MOST_COLLAGES = 48


class ContextScorer(Scorer):
    """Costs from texture cues and patch mixtures, weighed over windows from 1 to about 100 pixels."""

    reach = 160  # what lies further off has almost no weight
    connectivity = CONNECTIVITY

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__(recipe, channels, classes)
        self.bands = Bands(self.depth)
        self.stack = Stack(len(self.bands.matrix), classes, recipe.components)

    @property
    def floats_a_pixel(self) -> int:
        return super().floats_a_pixel + 40 * len(self.bands.matrix)

    def forward(self, batch: Tensor) -> Tensor:
        height, width = (-(-side // self.setting.stride) for side in batch.shape[2:])
        (costs,) = self.stack(_whole_cells(self.bands(self.vectors(batch))), [self.setting])
        return costs[..., :height, :width]

    def fit(self, examples: Sequence[Example], generator: torch.Generator, *, samples: bool) -> None:
        pixels = draw_vectors(examples, self.vectors, self.classes, 5000, generator)
        self.bands.fit(torch.cat(pixels), torch.stack([members.mean(0) for members in pixels]))
        examples = [Example(self.bands(self.vectors(image)), mask) for image, mask in examples]
        fit = self._fit_samples if samples else self._fit_masks
        self.setting = fit(examples, generator)

    def _fit_samples(self, samples: Sequence[Example], generator: torch.Generator) -> Setting:
        change = unevenness(samples)
        self.stack.fit_patches([_padded(sample) for sample in samples], change, generator)
        count = 4 + self.classes + (len(samples) - self.classes) // 4
        training = collages(samples, min(count, MOST_COLLAGES), change, generator)
        self.stack.fit_networks(training, generator, patches_first=True, collaged=True)
        sharp, *_, gentle, strong = AFTER_PATCHES
        if self.recipe.label == "nearest":
            return sharp
        testing = collages(samples, -(-self.classes // CELLS**2), change, generator)
        sharp_rate, gentle_rate, strong_rate = errors(self.stack, testing, [sharp, gentle, strong])
        if sharp_rate < min(0.005, strong_rate):  # the pixels alone place every border
            return sharp
        # New images differ more from the samples than collages do, so the strong cut wins unless it harms.
        return strong if strong_rate < 3 * gentle_rate else gentle

    def _fit_masks(self, examples: Sequence[Example], generator: torch.Generator) -> Setting:
        examples = [_padded(example) for example in examples]
        training, held = hold_out(examples, self.classes, generator)
        rates: dict[Setting, float] = {}
        # A wide descriptor carries training pixels into the held-out blocks, and patches memorise them.
        wide = self.radius - self.reach > 8
        for ladder in [AFTER_NETWORK] if wide else [AFTER_NETWORK, AFTER_PATCHES]:
            settings = ladder[:1] if self.recipe.label == "nearest" else ladder
            self._train(training, settings[0], generator, trial=True)
            rates.update(zip(settings, errors(self.stack, examples, settings, held).tolist(), strict=True))
        best = min(rates, key=lambda setting: rates[setting] * handicap(setting))
        self._train(examples, best, generator, trial=False)
        return best

    def _train(
        self, examples: Sequence[Example], setting: Setting, generator: torch.Generator, *, trial: bool
    ) -> None:
        if setting.patches_first:
            self.stack.fit_patches(examples, 1, generator)
        self.stack.fit_networks(examples, generator, patches_first=setting.patches_first, trial=trial)


def _whole_cells(bands: Tensor) -> Tensor:
    return reflect(bands, 0, -bands.shape[3] % CELL, 0, -bands.shape[2] % CELL)


def _padded(example: Example) -> Example:
    height, width = example.mask.shape
    mask = torch.nn.functional.pad(example.mask, (0, -width % CELL, 0, -height % CELL), value=-1)
    return Example(_whole_cells(example.image), mask)
