"""Two rounds of scoring: a first guess, then a network that sees that guess through windows of every size.

The idea of feeding a classifier its predecessor's surroundings is auto-context (Tu and Bai, 2010).
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from torchtex.costs.context.cues import CELL, LEVELS, Cues
from torchtex.costs.context.network import Network, vectors_at
from torchtex.costs.context.nuisances import brightness_drift, class_spread, image_shifts, lighting_directions
from torchtex.costs.context.patches import SURPRISE, PatchMixtures
from torchtex.costs.examples import Example, class_counts, draw_pixels
from torchtex.costs.scorer import Setting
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
        levels = self.cues(bands)
        guess = self._patch_guess(bands) if settings[0].patches_first else self._network_guess(levels)
        levels = _with_guess(levels, guess)
        evidence = {
            stride: self.second(levels, stride).log_softmax(1).clamp_(min=-SURPRISE)
            for stride in {setting.stride for setting in settings}
        }
        patches = guess.unflatten(1, (2, -1)).mean(1)
        return [
            -(evidence[stride].lerp(patches, share) if share else evidence[stride])
            for stride, _, share, _ in settings
        ]

    def _patch_guess(self, bands: Tensor) -> Tensor:
        return torch.cat([self.fine(bands), self.coarse(bands)], 1)

    def _network_guess(self, levels: Sequence[Tensor]) -> Tensor:
        logarithms = self.first(levels, 2).log_softmax(1)
        return torch.cat([logarithms.exp(), logarithms.clamp(min=-SURPRISE)], 1)

    def fit_patches(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        drift = brightness_drift(examples, self.classes)
        self.fine.fit(examples, drift, generator)
        self.coarse.fit(examples, drift, generator)

    def fit_networks(
        self, examples: Sequence[Example], generator: torch.Generator, *, patches_first: bool, collaged: bool
    ) -> None:
        """Collages are quick to learn and alike in lighting, and tell nothing of how common a class is."""
        masks = [mask for _, mask in examples]
        counts = class_counts(masks, self.classes)
        wanted = counts**0.8  # rare classes get more than their share
        total = min(5000 * self.classes if collaged else MOST_PIXELS, MOST_PIXELS, int(counts.sum()))
        drawn = draw_pixels(masks, (wanted * total / wanted.sum()).clamp(min=200), generator)
        labels = torch.cat([pixels.labels for pixels in drawn]).to(examples[0].image.device)
        steps = 150 + 10 * self.classes if collaged else min(600, 150 + total // 100)
        offset = 0.1 * class_spread(examples, self.classes) + 1.5 * brightness_drift(examples, self.classes)
        lighting = lighting_directions(self.cues, examples[0].image, offset)

        def train(network: Network, stacks: Sequence[Sequence[Tensor]]) -> None:
            found = [vectors_at(levels, y, x) for levels, (y, x, _) in zip(stacks, drawn, strict=True)]
            padded = zip(lighting, network.depths, strict=True)
            nuisances = torch.cat([nn.functional.pad(part, (0, n - part.shape[1])) for part, n in padded], 1)
            if not collaged:
                nuisances = torch.cat([nuisances, image_shifts(found, labels)])
            network.fit(torch.cat(found), labels, nuisances, steps, generator)

        stacks = [self.cues(bands) for bands, _ in examples]
        if not patches_first:
            train(self.first, stacks)
        for index, (bands, _) in enumerate(examples):
            guess = self._patch_guess(bands) if patches_first else self._network_guess(stacks[index])
            stacks[index] = _with_guess(stacks[index], guess)
        train(self.second, stacks)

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


def _with_guess(levels: Sequence[Tensor], guess: Tensor) -> list[Tensor]:
    pooled = pyramid(guess, LEVELS - 1)
    return [levels[0], *(torch.cat(pair, 1) for pair in zip(levels[1:], pooled, strict=True))]
