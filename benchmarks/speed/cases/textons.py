"""Vectors to codes."""

from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from sklearn import cluster, decomposition, mixture
from torch import Tensor

import torchtex
from benchmarks.speed import inputs
from benchmarks.speed.agreement import Check, as_good, close, same
from benchmarks.speed.inputs import DEPTH, array
from benchmarks.speed.peers import windows
from benchmarks.speed.table import (
    ONE_SIZE,
    TEXTONS,
    TO_2048,
    TO_4096,
    Case,
    Contest,
    Peer,
    in_pytorch,
    operator,
)
from torchtex.textons.points import as_image

COMPONENTS = 8


def pixel_rows(features: Tensor) -> np.ndarray:
    """`(B * H * W, D)` in one block, as scikit-learn likes it."""
    return array(features.movedim(1, -1).flatten(0, 2).contiguous())


@operator("assign_textons", sizes=TO_4096, batched=True, vary={"textons": TEXTONS})
def assign_textons(at: Case, textons: int = 64) -> Contest:
    features, centres = inputs.features(at), inputs.centres(at, textons)
    fitted = cluster.KMeans(textons, init=array(centres), max_iter=1).fit(array(centres))
    planes, rows = array(features), pixel_rows(features)
    peers = {
        "scikit-learn": Peer(lambda: fitted.predict(np.moveaxis(planes, 1, 3).reshape(-1, DEPTH))),
        "scikit-learn, transposed beforehand": Peer(partial(fitted.predict, rows)),
        **in_pytorch(windows.plain_nearest, features, centres),
    }
    return Contest(partial(torchtex.assign_textons, features, centres), peers, same(), 2 * textons * DEPTH)


@operator("SoftTextons", "soft_assign_textons", sizes=TO_2048)
def soft_textons(at: Case) -> Contest:
    features, centres = inputs.features(at), inputs.centres(at, 32)
    module = torchtex.SoftTextons(centres).requires_grad_(False)
    return Contest(partial(module, features), in_pytorch(windows.plain_shares, features, centres))


@operator("kmeans", sizes=TO_2048, vary={"textons": TEXTONS})
def kmeans(at: Case, textons: int = 64) -> Contest:
    """The loss is the logarithm of the mean squared distance to a centre."""
    points = inputs.points(at)
    rows = array(points)

    def loss(centres: Any) -> Tensor:
        return torch.cdist(points, torch.as_tensor(centres).to(points)).amin(1).square().mean().log()

    peer = Peer(lambda: cluster.KMeans(textons, random_state=0).fit(rows).cluster_centers_)
    check = as_good(loss, 0.02 if len(points) > 1000 else 0.1)
    return Contest(partial(torchtex.kmeans, points, textons), {"scikit-learn": peer}, check)


@operator("GaussianMixture.fit", sizes=TO_2048)
def fit_mixture(at: Case) -> Contest:
    """The loss is the mean negative log-likelihood of a feature. EM from two starts ends at two optima."""
    points = inputs.points(at)
    rows, model = array(points), torchtex.GaussianMixture(COMPONENTS, DEPTH).to(at.device)
    peer = Peer(lambda: mixture.GaussianMixture(COMPONENTS, random_state=0).fit(rows))
    check = Check(
        lambda ours, theirs: float(theirs.score(rows) - ours(as_image(points)).mean()) / DEPTH,
        0.02 if len(points) > 1000 else 0.5,
    )
    return Contest(partial(model.fit, points, floor=1e-6), {"scikit-learn": peer}, check)


@operator("GaussianMixture", sizes=TO_2048, batched=True, vary={"components": (2, 32)})
def score_mixture(at: Case, components: int = COMPONENTS) -> Contest:
    """Each component takes a triangular product and a sum of squares."""
    features, vectors = inputs.features(at), pixel_rows(inputs.features(Case()))[::61]
    model = torchtex.GaussianMixture(components, DEPTH).fit(
        torch.from_numpy(vectors), iterations=3, floor=0.01
    )
    fitted, rows = mixture.GaussianMixture(components), pixel_rows(features)
    fitted.weights_, fitted.means_ = array(model.weights), array(model.means)
    fitted.precisions_cholesky_ = array(model.whitening.mT.contiguous())
    model = model.to(at.device)

    def plain(features: Tensor, whitening: Tensor, means: Tensor, peaks: Tensor) -> Tensor:
        white = whitening.flatten(0, 1) @ features.flatten(2) - (whitening @ means[..., None]).flatten(0, 1)
        return (peaks[:, None] - white.unflatten(1, means.shape).square().sum(2) / 2).logsumexp(1)

    peers = {
        "scikit-learn": Peer(partial(fitted.score_samples, rows)),
        **in_pytorch(plain, features, model.whitening, model.means, model.peaks),
    }
    return Contest(partial(model, features), peers, close(1e-3), components * DEPTH * (DEPTH + 3))


@operator("PCA.fit", sizes=TO_2048)
def fit_pca(at: Case) -> Contest:
    points = inputs.points(at)
    rows, model = array(points), torchtex.PCA(COMPONENTS, DEPTH).to(at.device)
    peers = {
        "scikit-learn": Peer(lambda: decomposition.PCA(COMPONENTS).fit(rows).explained_variance_),
        "OpenCV": Peer(lambda: cv2.PCACompute2(rows, None, maxComponents=COMPONENTS)[2]),
    }
    check = Check(lambda ours, theirs: close().error(ours.variances, theirs), 0.01)
    return Contest(partial(model.fit, points), peers, check)


@operator("PCA", sizes=TO_2048, batched=True)
def pca(at: Case) -> Contest:
    features = inputs.features(at)
    rows, model = pixel_rows(features), torchtex.PCA(COMPONENTS, DEPTH)
    fitted = decomposition.PCA(COMPONENTS).fit(rows[:4096])
    model.mean, model.axes = torch.tensor(fitted.mean_), torch.tensor(fitted.components_)
    model = model.to(at.device)

    def plain(features: Tensor, axes: Tensor, mean: Tensor) -> Tensor:
        return torch.baddbmm(-axes @ mean[:, None], axes.expand(at.batch, -1, -1), features.flatten(2))

    peers = {
        "scikit-learn": Peer(lambda: fitted.transform(rows).reshape(at.batch, -1, COMPONENTS).mT),
        **in_pytorch(plain, features, model.axes, model.mean, compiled=False),
    }
    return Contest(partial(model, features), peers, close(1e-3))


@operator("TextonDictionary.fit")
def fit_dictionary(at: Case) -> Contest:
    return Contest(partial(torchtex.TextonDictionary(64, DEPTH).to(at.device).fit, inputs.features(at)))


@operator("TextonDictionary")
def dictionary(at: Case) -> Contest:
    module = torchtex.TextonDictionary(64, DEPTH)
    module.centres = inputs.centres(at, 64)
    return Contest(partial(module, inputs.features(at)))


@operator("texton_pictures", sizes=ONE_SIZE)
def texton_pictures(at: Case) -> Contest:
    kernels = torchtex.ring_wedge_kernels(DEPTH // 2, DEPTH // 2).to(at.device)
    return Contest(partial(torchtex.texton_pictures, kernels, inputs.centres(at, 64)))
