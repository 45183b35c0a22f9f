"""Principal components of vectors."""

from typing import Self

import torch
from torch import Tensor, nn

from torchtex._checks import check_images, check_integer
from torchtex._kernels.filter import full_precision
from torchtex._kernels.huge_pages import on_huge_pages
from torchtex._modes import holds_values, is_differentiated
from torchtex.textons.points import checked_points

CACHED = 1 << 18  # numbers


class PCA(nn.Module):
    """Maps `(B, D, H, W)` to its `components` directions of most variance. It is not rotation invariant."""

    mean: Tensor
    axes: Tensor
    variances: Tensor

    def __init__(self, components: int, features: int) -> None:
        super().__init__()
        check_integer(features, "features")
        check_integer(components, "components", 1, features)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.eye(components, features))
        self.register_buffer("variances", torch.ones(components))

    def fit(self, points: Tensor) -> Self:
        """Fit `(N, D)` points, on their device."""
        given, points = points, checked_points(points)
        if points.shape[1] != len(self.mean):
            raise ValueError(f"points must have shape (N, {len(self.mean)}), got {tuple(points.shape)}")
        # A piece at a time stays in cache. Measured from a point of their own, the sums do not cancel.
        origin = points[0].double()
        sums, products = torch.zeros_like(origin), origin.new_zeros(len(origin), len(origin))
        for part in points.split(max(CACHED // len(origin), 1024) if points.is_cpu else len(points)):
            offsets = part.to(torch.float64, copy=True).sub_(origin)
            sums, products = sums + offsets.sum(0), products.addmm_(offsets.T, offsets)
        shift = sums / len(points)
        mean = origin + shift
        variances, axes = torch.linalg.eigh(products / len(points) - shift.outer(shift))
        axes = axes.T.flip(0)[: len(self.axes)]
        signs = axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # solvers differ in sign
        self.mean, self.axes = mean.to(points.dtype), (axes * signs).to(points.dtype).contiguous()
        self.variances = variances.flip(0)[: len(axes)].clamp(min=0).to(points.dtype)
        return self.to(given.device)

    def forward(self, features: Tensor) -> Tensor:
        check_images(features, "features", channels=len(self.mean), axes="B, D, H, W")
        with full_precision(features) as dtype:
            # Centring first would take another pass, and gain no more than the features' own rounding.
            axes, vectors = self.axes.to(dtype), features.flatten(2).to(dtype)
            shape = features.shape[0], len(axes), vectors.shape[2]
            plain = vectors.is_cpu and holds_values(vectors) and not is_differentiated(vectors, axes)
            projected = torch.baddbmm(
                axes @ self.mean.to(dtype)[:, None],
                axes.expand(features.shape[0], -1, -1),
                vectors,
                beta=-1,
                out=on_huge_pages(vectors.new_empty(shape)) if plain else None,
            )
            return projected.unflatten(2, features.shape[2:]).to(features.dtype)
