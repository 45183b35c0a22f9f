"""Two rounds of scoring: a first guess, then a network that sees that guess through windows of every size.

The idea of feeding a classifier its predecessor's surroundings is auto-context (Tu and Bai, 2010).
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from torchtex.costs.context.cues import CELL, LEVELS, Cues
from torchtex.costs.context.network import Network, vectors_at
from torchtex.costs.context.nuisances import (
    brightness_drift,
    class_spread,
    image_shifts,
    lighting_directions,
)
from torchtex.costs.context.patches import SURPRISE, PatchMixtures
from torchtex.costs.context.windows import distrust, independent_cells
from torchtex.costs.examples import Example, class_counts, draw_pixels
from torchtex.costs.scorer import Setting
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import pyramid

MOST_PIXELS = 100_000  # that a network trains on


class Stack(nn.Module):
    """Maps bands `(B, C, H, W)`, whose sides are multiples of `CELL`, to costs."""

    def __init__(self, bands: int, classes: int, components: int) -> None:
        super().__init__()
        self.classes, self.cues = classes, Cues()
        self.fine = PatchMixtures(bands, classes, components, coarse=False)
        self.coarse = PatchMixtures(bands, classes, components, coarse=True)
        finest, *others = (maps.shape[1] for maps in self.cues(torch.zeros(1, bands, CELL, CELL)))
        self.first = Network([finest, *others], classes)
        self.second = Network([finest, *(depth + 2 * classes for depth in others)], classes)

    def forward(self, bands: Tensor, settings: Sequence[Setting]) -> list[Tensor]:
        """The costs under each of some settings that share their first guess."""
        levels = self._with_guess(bands, self.cues(bands), settings[0].patches_first)
        evidence = {
            stride: self.second(levels, stride).log_softmax(1).clamp_(min=-SURPRISE)
            for stride in {setting.stride for setting in settings}
        }
        patches = levels[1][:, -2 * self.classes :].unflatten(1, (2, -1)).mean(1)
        return [
            -(evidence[stride].lerp(patches, share) if share else evidence[stride])
            for stride, _, share, _ in settings
        ]

    def _with_guess(self, bands: Tensor, cues: Sequence[Tensor], patches_first: bool) -> list[Tensor]:
        """The cues, and after them at each level but the finest, two maps a class of the first guess."""
        if patches_first:
            guess = torch.cat([self.fine(bands), self.coarse(bands)], 1)
        else:
            logarithms = self.first(cues, 2).log_softmax(1)
            guess = torch.cat([logarithms.exp(), logarithms.clamp(min=-SURPRISE)], 1)
        return [
            cues[0],
            *(concatenate(pair, 1) for pair in zip(cues[1:], pyramid(guess, LEVELS - 1), strict=True)),
        ]

    def fit_patches(self, examples: Sequence[Example], change: float, generator: torch.Generator) -> None:
        drift = brightness_drift(examples, self.classes)
        for mixtures in self.fine, self.coarse:
            mixtures.fit(examples, drift, change, generator)

    def fit_networks(
        self,
        examples: Sequence[Example],
        generator: torch.Generator,
        *,
        patches_first: bool,
        collaged: bool = False,
        trial: bool = False,
    ) -> None:
        """Collages are quick to learn and alike in lighting, and tell nothing of how common a class is.

        A `trial` only has to rank settings, so it trains on fewer pixels.
        """
        masks = [mask for _, mask in examples]
        counts = class_counts(masks, self.classes)
        wanted = counts**0.8  # rare classes get more than their share
        enough = 5000 * self.classes if collaged or trial else MOST_PIXELS
        total = min(enough, MOST_PIXELS, int(counts.sum()))
        drawn = draw_pixels(masks, (wanted * total / wanted.sum()).clamp(min=200), generator)
        labels = torch.cat([pixels.labels for pixels in drawn]).to(examples[0].image.device)
        steps = 150 + 10 * self.classes if collaged else min(600, 150 + total // 100)
        offset = 0.1 * class_spread(examples, self.classes) + 1.5 * brightness_drift(examples, self.classes)
        cells = independent_cells(masks, self.classes)

        def train(
            network: Network, stacks: list[list[Tensor]], describe: Callable[[Tensor], list[Tensor]]
        ) -> None:
            found = [vectors_at(levels, y, x) for levels, (y, x, _) in zip(stacks, drawn, strict=True)]
            nuisances = lighting_directions(describe, examples[0].image, offset)
            step = 1 + total // 16_000  # means and variances need no more
            few = [part[::step] for part in found]
            their_labels = torch.cat([pixels.labels[::step] for pixels in drawn]).to(labels.device)
            if not collaged:
                nuisances = torch.cat([nuisances, image_shifts(few, their_labels)])
            noise = distrust(torch.cat(few), their_labels, self.first.depths, network.depths, cells)
            vectors = concatenate([part.T for part in found], 1).T  # as they lie in memory
            network.fit(vectors, labels, noise, nuisances, steps, generator)

        stacks = [self.cues(bands) for bands, _ in examples]
        if not patches_first:
            train(self.first, stacks, self.cues)
        for index, (bands, _) in enumerate(examples):
            stacks[index] = self._with_guess(bands, stacks[index], patches_first)
        train(self.second, stacks, lambda bands: self._with_guess(bands, self.cues(bands), patches_first))

        trained = labels.bincount(minlength=self.classes) / len(labels)
        actual = torch.ones_like(trained) if collaged else self._class_shares(stacks, masks, trained)
        self.second.third[-1] += (actual / trained).log()

    def _class_shares(
        self, stacks: Sequence[Sequence[Tensor]], masks: Sequence[Tensor], trained: Tensor
    ) -> Tensor:
        """How common each class is. Scribbles do not say, so EM counts the rest (Saerens et al., 2002)."""
        coarse = [mask[::8, ::8] for mask in masks]
        known = class_counts(masks, self.classes).to(trained) / 64
        logits = [
            self.second(levels, 2)[0, :, ::4, ::4][:, mask < 0]
            for levels, mask in zip(stacks, coarse, strict=True)
            if (mask < 0).float().mean() > 0.2
        ]
        unknown = torch.cat([trained.new_empty(self.classes, 0), *logits], 1)
        shares = trained
        for _ in range(20):
            counts = known + (unknown + (shares / trained).log()[:, None]).softmax(0).sum(1)
            shares = 0.95 * counts / counts.sum() + 0.05 / self.classes  # no class may die out
        return shares
