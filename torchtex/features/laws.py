"""Laws' masks and texture energy (Laws, 1980)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchtex._checks import check_choice, check_integer
from torchtex._graphs import graphed
from torchtex.features.bank import weights
from torchtex.features.descriptor import Descriptor
from torchtex.features.filtering import local_energy

# Level, edge, spot, wave, ripple and oscillation.
_VECTORS: dict[int, dict[str, tuple[int, ...]]] = {
    3: {"L": (1, 2, 1), "E": (-1, 0, 1), "S": (-1, 2, -1)},
    5: {
        "L": (1, 4, 6, 4, 1),
        "E": (-1, -2, 0, 2, 1),
        "S": (-1, 0, 2, 0, -1),
        "W": (-1, 2, 0, -2, 1),
        "R": (1, -4, 6, -4, 1),
    },
    7: {
        "L": (1, 6, 15, 20, 15, 6, 1),
        "E": (-1, -4, -5, 0, 5, 4, 1),
        "S": (-1, -2, 1, 4, 1, -2, -1),
        "W": (-1, 0, 3, 0, -3, 0, 1),
        "R": (1, -2, -1, 4, -1, -2, 1),
        "O": (-1, 6, -15, 20, -15, 6, -1),
    },
}


def laws_kernels(size: int = 5, masks: Sequence[str] | None = None) -> tuple[Tensor, Tensor]:
    """The columns and the rows, each `(K, size)`, whose outer products are the masks.

    "EL" is an edge down the image by a level across it. The default is every mask but "LL", row by row.
    """
    check_choice(size, "size", _VECTORS)
    vectors = _VECTORS[size]
    names = [down + across for down in vectors for across in vectors]
    if masks is None:
        masks = names[1:]
    if isinstance(masks, str) or not isinstance(masks, Sequence) or not masks:
        raise ValueError(f"masks must be a list of names such as 'EL', got {masks!r}")
    for mask in masks:
        check_choice(mask, f"each mask of size {size}", names)
    columns, rows = torch.tensor([[vectors[mask[axis]] for mask in masks] for axis in (0, 1)]).float()
    return columns, rows


class Laws(Descriptor):
    """Texture energy under masks of `size` 3, 5 or 7: by default 8, 24 or 35 of them."""

    def __init__(
        self, size: int = 5, window: int = 15, masks: Sequence[str] | None = None, *, learnable: bool = False
    ) -> None:
        super().__init__()
        check_integer(window, "window")
        columns, rows = laws_kernels(size, masks)
        self.columns, self.rows = weights(columns, learnable), weights(rows, learnable)
        self.window = window
        self.radius = size // 2 + window // 2

    @property
    def kernels(self) -> Tensor:
        return self.columns[:, :, None] * self.rows[:, None, :]

    @graphed
    def describe(self, batch: Tensor) -> Tensor:
        return local_energy(batch, (self.columns, self.rows), self.window)
