"""Gaussian mixtures with full covariances, fitted by EM (Dempster, Laird and Rubin, 1977)."""

import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from torchtex._checks import check_images, check_integer
from torchtex._kernels.gaussian import gaussian_score
from torchtex._kernels.nearest import nearest_centre
from torchtex._modes import is_traced
from torchtex._precision import where_double_works, without_autocast
from torchtex.features.descriptor import at_least_single
from torchtex.features.tiling import in_tiles
from torchtex.textons.kmeans import MOST_CLUSTERS, kmeans
from torchtex.textons.points import Seed, as_image, checked_points

_CPU_SCORES, _GPU_SCORES = 1 << 18, 1 << 28  # at a time: what fits a cache, and a gigabyte


class GaussianMixture(nn.Module):
    """A density over vectors. Calling it maps `(B, D, H, W)` to log-likelihoods `(B, H, W)`."""

    weights: Tensor
    means: Tensor
    whitening: Tensor  # the inverse of each covariance's Cholesky factor

    def __init__(self, components: int, features: int) -> None:
        super().__init__()
        check_integer(components, "components", 1, MOST_CLUSTERS)
        check_integer(features, "features")
        self.register_buffer("weights", torch.full((components,), 1 / components))
        self.register_buffer("means", torch.zeros(components, features))
        self.register_buffer("whitening", torch.eye(features).repeat(components, 1, 1))

    @property
    def covariances(self) -> Tensor:
        whitening = where_double_works(self.whitening).double()
        return torch.linalg.inv(whitening.mT @ whitening).to(self.means)

    @property
    def peaks(self) -> Tensor:
        """The logarithm of each component's weight times its density at its mean."""
        volume = self.whitening.diagonal(dim1=1, dim2=2).log().sum(1)
        return self.weights.log() + volume - self.means.shape[1] / 2 * math.log(2 * math.pi)

    def components(self, features: Tensor) -> Tensor:
        """`(B, D, H, W)` to the `(B, K, H, W)` logarithms of each component's weight times density."""
        check_images(features, "features", channels=self.means.shape[1], axes="B, D, H, W")
        features = at_least_single(features.detach())
        parts = (part[:, None].to(features.dtype) for part in (self.means, self.whitening, self.peaks))
        return gaussian_score(features, *parts)

    def forward(self, features: Tensor) -> Tensor:
        return self._reduced(features, lambda scores: scores.logsumexp(1))

    def likeliest(self, features: Tensor) -> Tensor:
        """`(B, D, H, W)` to the index `(B, H, W)` of each vector's most probable component."""
        return self._reduced(features, lambda scores: scores.max(1).indices)

    def _reduced(self, features: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        check_images(features, "features", axes="B, D, H, W")
        if is_traced(features):
            return reduce(self.components(features))
        pixels = (_CPU_SCORES if features.is_cpu else _GPU_SCORES) // len(self.means)
        return in_tiles(lambda piece: reduce(self.components(piece)), features, max(pixels, 1024), 0)

    def fit(
        self,
        points: Tensor,
        *,
        iterations: int = 100,
        tolerance: float = 1e-3,
        floor: float | None = None,
        shrinkage: float = 0.0,
        seed: Seed = 0,
    ) -> Self:
        """Fit `(N, D)` points, on their device, until the mean log-likelihood gains under `tolerance`.

        `floor` is added to every variance; by default it is a millionth of the feature's own. `shrinkage`
        draws each covariance towards its diagonal with the weight of that many points; infinity makes it
        diagonal.
        """
        given, points = points, checked_points(points)
        check_images(image := as_image(points), "points", channels=self.means.shape[1], axes="1, D, 1, N")
        check_integer(iterations, "iterations")
        if floor is None:
            variances = points.double().var(0, correction=0)
            floors = 1e-6 * variances.where(variances > 0, 1)
        else:
            floors = points.new_full(points.shape[1:], floor, dtype=torch.float64)
        self.means = kmeans(points, len(self.means), iterations=min(iterations, 20), seed=seed)
        codes = nearest_centre(image, self.means)[0]
        shares = (codes == torch.arange(len(self.means), device=points.device)[:, None]).to(points.dtype)
        likelihood = -math.inf
        with without_autocast(points):
            for remaining in reversed(range(iterations)):
                self._maximise(image[0, :, 0], shares, floors, shrinkage)
                if not remaining:
                    break
                scores = self.components(image)[0, :, 0]
                best = scores.amax(0)
                shares = scores.sub_(best).clamp_(min=-30).exp_()  # denormal shares would be slow
                total = shares.sum(0)
                shares /= total
                before, likelihood = likelihood, float((best + total.log()).mean())
                if abs(likelihood - before) < tolerance:
                    break
        return self.to(given.device)

    def _maximise(self, points: Tensor, shares: Tensor, floors: Tensor, shrinkage: float) -> None:
        """The M step, for `(D, N)` points and their `(K, N)` shares in the components."""
        counts = shares.sum(1).clamp(min=1e-6)
        centre = points.mean(1, keepdim=True)
        self.weights = counts / counts.sum()
        self.means = shares @ (points - centre).T / counts[:, None] + centre.T
        scatter = points.new_zeros(*self.whitening.shape, dtype=torch.float64)
        step = max(256, (1 << 19 if points.is_cpu else 1 << 26) // self.means.numel())
        for part, roots in zip(points.split(step, 1), shares.sqrt().split(step, 1), strict=True):
            offsets = (part - self.means[:, :, None]).mul_(roots[:, None])
            scatter += offsets @ offsets.mT
        # The least shrinkage outweighs the rounding of the sums, which could leave a negative variance.
        share = (1 - counts / (counts + shrinkage)).clamp(min=1e-5)[:, None, None]
        covariances = scatter / counts[:, None, None]
        diagonal = covariances.diagonal(dim1=1, dim2=2).diag_embed()
        factors = torch.linalg.cholesky(covariances + share * (diagonal - covariances) + floors.diag())
        identity = torch.eye(len(points), dtype=torch.float64, device=points.device)
        whitening = torch.linalg.solve_triangular(factors, identity, upper=False)
        self.whitening = whitening.to(points.dtype).contiguous()
