"""The default scorer: cues, perhaps a first guess, and a network that weighs them."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from torchtex._tiles import ceil_div
from torchtex.costs.context.folds import FOLDS
from torchtex.costs.context.network import Network
from torchtex.costs.context.patches import DEAREST, PatchMixtures
from torchtex.costs.context.views import View, other_views
from torchtex.costs.scorer import Scorer, Setting
from torchtex.cues.bands import Bands
from torchtex.cues.cues import Cues, whole_cells
from torchtex.cues.derivatives import Derivatives, Texture
from torchtex.cues.source import Intensities, Levels
from torchtex.cues.tokens import LEVEL, Tokens, zoomed
from torchtex.features.descriptor import concatenate
from torchtex.features.pyramid import pyramid
from torchtex.recipes import Recipe

UNITS = 24  # of each member of the committee, unless there are many classes


class Layout(NamedTuple):
    """A scorer's parts. A saved model holds its place in `LAYOUTS`, so that list only ever grows."""

    guess: str | None = None  # what gives the first guess: "patches" or a "network"
    bands: int = 16
    textured_bands: int = 3
    derivatives: type[Derivatives] = Texture
    levels: int = 7
    hidden: tuple[int, ...] | None = None  # the least widths of the layers, where they are not a committee's


_FORMAT_2 = Layout("network", 8, 8, Derivatives, 6, (48, 24))
LAYOUTS = (
    FROM_MASKS := Layout(),
    FROM_SAMPLES := Layout("patches", bands=8, levels=6),
    _FORMAT_2,
    _FORMAT_2._replace(guess="patches"),
)


class ContextScorer(Scorer):
    """Costs from texture cues over windows from 1 to about 200 pixels.

    Feeding a classifier the surroundings of an earlier guess is auto-context (Tu and Bai, 2010).
    """

    reach = 192
    connectivity = 8

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__(recipe, channels, classes)
        self.units = max(UNITS, 2 * classes)
        self.arrange(FROM_MASKS)

    def arrange(self, layout: Layout) -> None:
        """Make untrained parts, on the device of the last ones."""
        device = self.bands.mean.device if hasattr(self, "bands") else torch.device("cpu")
        self.setting = self.setting._replace(layout=LAYOUTS.index(layout))
        self.bands: Bands = Bands(self.depth, layout.bands)
        count, classes = self.bands.count, self.classes
        derivatives = layout.derivatives(min(count, layout.textured_bands), layout.levels)
        tokens = (
            [Tokens(self.recipe.network, self.bands.to_rgb, layout.levels)] if self.recipe.network else []
        )
        self.cues = Cues([Intensities(count, layout.levels), derivatives, *tokens])
        guesses = ["guess"] * 2 * classes * bool(layout.guess)
        self.kinds = [kinds + guesses * bool(level) for level, kinds in enumerate(self.cues.kinds)]
        hidden = (
            [max(width, 2 * classes) for width in layout.hidden] if layout.hidden else [FOLDS * self.units]
        )
        self.network = Network([sum(map(len, self.kinds)), *hidden, classes])
        self.guess: PatchMixtures | Network | None = None
        if layout.guess == "patches":
            self.guess = PatchMixtures(count, classes, self.recipe.components)
        elif layout.guess:
            self.guess = Network([sum(map(len, self.cues.kinds)), *hidden, classes])
        self.to(device)

    def working_floats(self) -> int:
        return 4 * self.bands.count + 12 * len(self.kinds[0])

    def forward(self, batch: Tensor) -> Tensor:
        levels, stride = self.levels(self.bands(self.vectors(batch))), self.setting.stride
        costs = self.costs(self.network(levels, stride), levels, self.setting.patch_share)
        return costs[..., : ceil_div(batch.shape[2], stride), : ceil_div(batch.shape[3], stride)]

    def levels(self, bands: Tensor, tokens: list[list[Tensor]] | None = None) -> Levels:
        """The cues, and after them at each level but the finest, two maps a class of any first guess."""
        finest, *coarser = cues = self.cues(bands := whole_cells(bands), tokens)
        if self.guess is None:
            return cues
        if isinstance(self.guess, PatchMixtures):
            guess = self.guess(bands)
        else:
            logarithms = self.guess(cues, 2).log_softmax(1)
            guess = torch.cat([logarithms.exp(), logarithms.clamp(min=-DEAREST)], 1)
        return [
            finest,
            *(concatenate(pair, 1) for pair in zip(coarser, pyramid(guess, len(coarser)), strict=True)),
        ]

    def other_views(self, bands: Tensor, levels: Levels) -> Iterator[View]:
        """More views of bands that have these `levels`.

        A pretrained network is dear, so it runs once more, and the views take turns with its two results.
        """
        if not isinstance(source := self.cues.sources[-1], Tokens):
            yield from other_views(self.levels, bands)
            return
        own = levels[LEVEL].narrow(1, self.kinds[LEVEL].index("token"), source.descriptor.depth)
        turns = cycle([source.turned_over(bands), own])

        def describe(view: Tensor) -> Levels:
            return self.levels(view, source.placed(zoomed(next(turns), bands.shape[2:], view.shape[2:])))

        yield from other_views(describe, bands)

    def costs(self, logits: Tensor, levels: Levels, patch_share: float) -> Tensor:
        evidence = logits.log_softmax(1).clamp_(min=-DEAREST)
        if patch_share:
            evidence.lerp_(levels[1][:, -2 * self.classes :].unflatten(1, (2, -1)).mean(1), patch_share)
        return evidence.neg_()

    def set_extra_state(self, state: Tensor) -> None:
        """PyTorch loads this before the parts, whose shapes depend on it."""
        self.arrange(LAYOUTS[Setting.from_tensor(state).layout])
        super().set_extra_state(state)
