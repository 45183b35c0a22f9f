"""Several descriptors as one, each with an equal say."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from torchtex._checks import check_images
from torchtex.features.bank import check_scales
from torchtex.features.descriptor import Descriptor, at_least_single, concatenate, to_grey
from torchtex.features.filtering import gaussian_blur
from torchtex.features.registry import make_descriptor


class Joined(Descriptor):
    """The `parts` side by side, scaled so that each one's total variance is its weight (by default 1).

    A part is a descriptor, its name, or a mapping of "name" and its arguments. Codes join as one-hot vectors.
    With a colour part, the others describe the luma of an RGB image. The scales start as those of a synthetic
    picture with the statistics of a photograph; `fit` measures them on your own images.
    """

    scales: Tensor

    def __init__(
        self,
        parts: Sequence[nn.Module | str | Mapping[str, Any]] = ("cielab", "ring-wedge"),
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if isinstance(parts, str) or not isinstance(parts, Sequence) or not parts:
            raise ValueError(f"parts must be a list of descriptors, got {parts!r}")
        weights = [1.0] * len(parts) if weights is None else weights
        check_scales(weights, "weights")
        if len(weights) != len(parts):
            raise ValueError(f"weights must have one number for each of {len(parts)} parts, got {weights!r}")
        self.parts = nn.ModuleList(
            part if isinstance(part, nn.Module) else make_descriptor(part) for part in parts
        )
        self.weights = tuple(weights)
        self.radius = max(int(part.radius) for part in self.parts)  # type: ignore[arg-type]
        self.colour = any(getattr(part, "colour", False) for part in self.parts)
        device = next(iter(self.state_dict().values()), torch.empty(0)).device
        self.scales = nn.Buffer(torch.ones(len(parts), device=device))
        self.fit([_dead_leaves(3 if self.colour else 1).to(device)])

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> Self:
        """Measure the scales on a stream of images or batches. A constant part keeps its scale."""
        counts: list[Any] = [0] * len(self.parts)
        sums, squares = list(counts), list(counts)
        for batch in batches:
            for i, values in enumerate(self._describe_parts(batch[None] if batch.ndim == 3 else batch)):
                for image in values.cpu():
                    pixels = image.flatten(1).double()
                    counts[i] += pixels.isfinite().sum(1)
                    pixels = pixels.nan_to_num(0, 0, 0)
                    sums[i] += pixels.sum(1)
                    squares[i] += pixels.square().sum(1)
        if not isinstance(counts[0], Tensor):
            raise ValueError("batches must hold at least one image, got none")
        for i, (count, total, square) in enumerate(zip(counts, sums, squares, strict=True)):
            variance = (square / count - (total / count) ** 2).sum()
            varies = variance > 1e-12 + 1e-10 * (square / count).sum()  # by more than rounding
            self.scales[i] = (self.weights[i] / variance).sqrt().where(varies, self.scales[i].cpu())
        return self

    def describe(self, batch: Tensor) -> Tensor:
        scaled = [part * scale for part, scale in zip(self._describe_parts(batch), self.scales, strict=True)]
        return concatenate(scaled, 1).to(batch.dtype)

    def _describe_parts(self, batch: Tensor) -> list[Tensor]:
        check_images(batch)
        batch = at_least_single(batch)
        grey = to_grey(batch) if self.colour else batch
        described = []
        for part in self.parts:
            values = part(batch if getattr(part, "colour", False) else grey)
            if not values.is_floating_point():
                codes = torch.arange(part.bins, device=values.device)[:, None, None]  # type: ignore[call-overload]
                values = (values[:, None] == codes).to(batch.dtype)
            described.append(values)
        return described


def _dead_leaves(channels: int, size: int = 64, count: int = 400) -> Tensor:
    """Grainy discs of all sizes that hide one another: a model of the statistics of photographs."""
    random: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    y, x, area, light, grain = torch.rand(5, count, **random)
    colours = 0.1 + 0.8 * light + 0.08 * torch.randn(channels, count, **random)
    axis = torch.arange(size, device="cpu")[:, None] / size
    covers = (axis[:, None] - y) ** 2 + (axis - x) ** 2 < (1.5 / size) ** 2 / area
    top = covers.byte().argmax(2)
    noise = torch.randn(size, size, **random)
    return gaussian_blur((colours[:, top] + 0.15 * grain[top] ** 2 * noise)[None], 0.6).clamp(0, 1)
