"""The thesis's detector: a logistic model, then a parabola fit (Haddad, 2007, section 6.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._precision import where_double_works
from torchtex.boundaries.detector import BoundaryDetector
from torchtex.boundaries.recipes import BoundaryRecipe
from torchtex.boundaries.thinning import fit_parabolas

ORIENTATIONS = 8
TRAINING_PIXELS = 400_000
BOUNDARY_WEIGHT = 10  # borders are so rare that strengths would otherwise all lie near 0
NEWTON_STEPS, RIDGE = 15, 1e-2


class LogisticDetector(BoundaryDetector):
    """`coefficients` has one for each cue, which all orientations share, and then the intercept."""

    coefficients: Tensor

    def __init__(self, recipe: BoundaryRecipe) -> None:
        super().__init__(recipe, ORIENTATIONS)
        self.register_buffer("coefficients", torch.zeros(len(recipe.cues) + 1))
        self.fit_radius = max(min(cue.radius for cue in recipe.cues) // 2, 2)
        self.reach = max(cue.reach + cue.cue.radius for cue in self.cues) + self.fit_radius + 4

    def respond(self, lab: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.coefficients[-1].float().repeat(len(lab), ORIENTATIONS, *lab.shape[2:])
        for cue, coefficient in zip(self.cues, self.coefficients, strict=False):
            logits.addcmul_(cue(lab), coefficient)
        strength, orientation = fit_parabolas(logits.sigmoid_(), self.fit_radius).max(1)
        return strength, orientation * (torch.pi / ORIENTATIONS)

    def fit_model(
        self, labs: Sequence[Tensor], targets: Sequence[Tensor], steps: int, generator: torch.Generator
    ) -> None:
        """Newton's method, on each cue's strongest orientation at a sample of pixels."""
        rows = []
        for lab, target in zip(labs, targets, strict=True):
            known = (target.flatten() >= 0).nonzero()[:, 0]
            chosen = known[
                torch.randperm(len(known), generator=generator)[: TRAINING_PIXELS // len(labs) + 1]
            ]
            columns = [*(cue(lab).amax(1) for cue in self.cues), torch.ones_like(target), target]
            rows.append(torch.stack([column.flatten()[chosen] for column in columns], 1))
        table = where_double_works(torch.cat(rows)).double()
        inputs, truth = table[:, :-1], table[:, -1]
        positive, both = BOUNDARY_WEIGHT * truth, 1 + (BOUNDARY_WEIGHT - 1) * truth
        ridge = RIDGE * torch.eye(inputs.shape[1]).to(table)
        weights = torch.zeros_like(inputs[0])
        for _ in range(NEWTON_STEPS):
            chance = (inputs @ weights).sigmoid()
            curvature = (inputs.T * both * chance * (1 - chance)) @ inputs + ridge
            weights -= torch.linalg.solve(curvature, inputs.T @ (both * chance - positive) + ridge @ weights)
        self.coefficients.copy_(weights.float())
