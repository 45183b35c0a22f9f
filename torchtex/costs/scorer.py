"""What every scorer has."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchtex.costs.examples import Example, draw_vectors
from torchtex.features.descriptor import to_grey
from torchtex.features.registry import make_descriptor
from torchtex.features.tiling import in_tiles, tile_grid
from torchtex.recipes import Recipe
from torchtex.textons.pca import PCA

VECTORS_AN_AXIS = 1000
GRID = 64  # tiles start on multiples of this, so that the cells of every level line up
CPU_FLOATS, GPU_FLOATS = 1 << 27, 1 << 30
CACHED_PIXELS = 1 << 18  # small images are scored together on the CPU, up to this many pixels


class Setting(NamedTuple):
    """What fitting chooses, besides the weights."""

    stride: int = 1  # the side of a cell of costs, in pixels
    smoothing: float = 0.0  # the Potts weight between pixels
    patch_share: float = 0.0  # the part of the costs that comes straight from the patch mixtures
    layout: int = 0  # of the context scorer's parts, or of the edge cut's gradient
    temperature: float = 1.0  # that turns costs into probabilities

    @classmethod
    def from_tensor(cls, state: Tensor) -> "Setting":
        stride, smoothing, patch_share, layout, temperature = state.tolist()
        return cls(int(stride), smoothing, patch_share, int(layout), temperature)


class Scorer(nn.Module):
    """Maps images `(B, C, H, W)` to a cost per class for each cell of `stride` x `stride` pixels."""

    reach: int  # how many pixels away a descriptor's value can change a cost
    connectivity = 4
    whole_pixels = 0  # an image of up to so many is never divided, as it may be a tile already

    def __init__(self, recipe: Recipe, channels: int, classes: int) -> None:
        super().__init__()
        self.recipe, self.classes = recipe, classes
        self.descriptor = nn.Identity() if recipe.descriptor is None else make_descriptor(recipe.descriptor)
        self.descriptor.requires_grad_(False)
        self.bins: int = getattr(self.descriptor, "bins", 0)
        self.pca: PCA | None = None
        self.depth = self.described_depth = self.vectors(torch.zeros(1, channels, 1, 1)).shape[1]
        if recipe.pca:
            if recipe.pca > self.depth:
                raise ValueError(
                    f"pca must be at most the descriptor's {self.depth} values, got {recipe.pca}"
                )
            self.pca, self.depth = PCA(recipe.pca, self.depth), recipe.pca
        self.setting = Setting()

    @property
    def radius(self) -> int:
        return self.reach + getattr(self.descriptor, "radius", 0)

    @property
    def grid(self) -> int:
        return max(GRID, *map(tile_grid, self.children()))

    @property
    def floats_a_pixel(self) -> int:
        """Roughly the memory that scoring takes, which sets the size of a tile."""
        return 2 * self.described_depth + 4 * self.classes + 4 + self.working_floats()

    def working_floats(self) -> int:
        """What a kind of scorer adds to that."""
        return 0

    def in_tiles(self, batch: Tensor) -> Tensor:
        """The costs of any batch, in bounded memory."""
        pixels = (CPU_FLOATS if batch.is_cpu else GPU_FLOATS) // self.floats_a_pixel
        if batch.is_cpu:
            pixels = min(pixels, max(CACHED_PIXELS, batch.shape[2] * batch.shape[3]))
        pixels = max(pixels, min(self.whole_pixels, batch.shape[2] * batch.shape[3]), 1)
        return in_tiles(self, batch, pixels, self.radius, self.grid, self.setting.stride)

    def fit(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        raise NotImplementedError

    def fit_axes(self, examples: Sequence[Example], generator: torch.Generator) -> None:
        """Fit the principal components, if the recipe has any."""
        if self.pca is not None:
            count = max(VECTORS_AN_AXIS * self.depth // self.classes, VECTORS_AN_AXIS)
            self.pca.fit(
                torch.cat(draw_vectors(examples, self.whole_vectors, self.classes, count, generator))
            )

    def describe(self, batch: Tensor) -> Tensor:
        return self.descriptor(to_grey(batch) if self.recipe.grey else batch)

    def vectors(self, batch: Tensor) -> Tensor:
        vectors = self.whole_vectors(batch)
        return vectors if self.pca is None else self.pca(vectors)

    def whole_vectors(self, batch: Tensor) -> Tensor:
        """The descriptor's result as vectors: codes become one-hot."""
        described = self.describe(batch)
        if not self.bins:
            return described
        return (described[:, None] == torch.arange(self.bins, device=batch.device)[:, None, None]).float()

    # The setting steers Python code, so it is kept as numbers rather than in a buffer.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.setting, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.setting = Setting.from_tensor(state)

    def smooth_by_mean_cost(self, examples: Sequence[Example]) -> None:
        """The thesis's Potts weight: as large as the average cost (section 6.1)."""
        costs = torch.cat([self(image)[0].mean(0)[mask >= 0] for image, mask in examples])
        self.setting = Setting(smoothing=max(float(costs.mean()), 0))


def enlarged(cells: Tensor, side: int) -> Tensor:
    """Each value of `(..., h, w)` fills a square of this side."""
    if side == 1:
        return cells
    *leading, height, width = cells.shape
    squares = cells[..., :, None, :, None].expand(*leading, height, side, width, side)
    return squares.reshape(*leading, height * side, width * side)
