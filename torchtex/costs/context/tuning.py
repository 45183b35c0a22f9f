"""Trying settings on labelled pixels that training has not seen."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex.costs.context.stack import Stack
from torchtex.costs.examples import Example, class_counts
from torchtex.costs.scorer import Setting
from torchtex.labelling.cells import label_cells

CONNECTIVITY = 8
# From fine detail to large regions. Weak evidence that adds up over an area suits a strong cut.
AFTER_NETWORK = Setting(1, 0.0), Setting(1, 0.3), Setting(2, 2.0)
AFTER_PATCHES = (
    Setting(1, 0.0, 0.0, True),
    Setting(2, 1.0, 0.2, True),
    Setting(2, 3.0, 0.4, True),
    Setting(2, 5.5, 0.75, True),
)
MOST_TRIALS = 6  # images


def handicap(setting: Setting) -> float:
    """A cut must earn its time. Patches must win clearly, since they cope worse with new lighting."""
    return (1.02 if setting.smoothing else 1) * (1.1 if setting.patches_first else 1)


def hold_out(
    examples: Sequence[Example], classes: int, generator: torch.Generator
) -> tuple[list[Example], list[Tensor]]:
    """Examples to train on, and where each is held out: whole images if there are enough, or else blocks.

    Every class keeps most of its pixels for training.
    """
    parts = []
    for index, (_, mask) in enumerate(examples):
        side = max(mask.shape) if len(examples) >= 4 else min(max(min(mask.shape) // 4, 16), 128)
        for top in range(0, mask.shape[0], side):
            for left in range(0, mask.shape[1], side):
                block = slice(top, top + side), slice(left, left + side)
                if (counts := class_counts([mask[block]], classes)).any():
                    parts.append((index, block, counts))
    spare = 0.4 * torch.stack([counts for _, _, counts in parts]).sum(0)
    held = [torch.zeros_like(mask, dtype=torch.bool) for _, mask in examples]
    wanted = -(-len(parts) // 4)
    for pick in torch.randperm(len(parts), generator=generator).tolist():
        index, block, counts = parts[pick]
        if wanted and (counts <= spare).all():
            held[index][block] = True
            spare, wanted = spare - counts, wanted - 1

    training = [
        Example(bands, mask.masked_fill(out, -1)) for (bands, mask), out in zip(examples, held, strict=True)
    ]
    return [example for example in training if example.mask.max() >= 0], held


def errors(
    stack: Stack,
    examples: Sequence[Example],
    settings: Sequence[Setting],
    held: Sequence[Tensor] | None = None,
) -> Tensor:
    """Each setting's error rate. A class counts by the root of its size, so thin ones are not given up.

    A class's rate is the worse of those on its `held` pixels and on all of them: a few held-out blocks
    can miss that a cut erases a whole region.
    """
    held = held or [mask >= 0 for _, mask in examples]
    wrong, counts = torch.zeros(len(settings), 2, stack.classes), torch.zeros(2, stack.classes)
    trials = sorted(zip(examples, held, strict=True), key=lambda trial: not trial[1].any())
    for tried, ((bands, mask), out) in enumerate(trials):
        masks = mask, mask.where(out, -1)
        present = torch.stack([class_counts([part], stack.classes) for part in masks])
        if (tried >= MOST_TRIALS or not out.any()) and counts[0, present[0] > 0].all():
            continue
        counts += present
        for rows, costs, setting in zip(wrong, stack(bands, settings), settings, strict=True):
            missed = label_cells(costs, setting.stride, setting.smoothing, CONNECTIVITY)[0].cpu() != mask
            rows += torch.stack([class_counts([part.where(missed, -1)], stack.classes) for part in masks])
    weights = counts[0].sqrt()
    return (wrong / counts.clamp(min=1)).amax(1) @ weights / weights.sum()
