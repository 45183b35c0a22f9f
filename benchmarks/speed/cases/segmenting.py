"""Whole methods, from images to labels. Beside another method, ours must make no more errors on a mosaic."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torchtex
from benchmarks.speed import calls, inputs
from benchmarks.speed.agreement import Check, as_good, same
from benchmarks.speed.peers import banks, windows
from benchmarks.speed.peers.segmenting import Forest, kmeans_peer
from benchmarks.speed.table import (
    BASE,
    CLASSES,
    ONE_SIZE,
    SMALL,
    TO_2048,
    TO_4096,
    Case,
    Contest,
    Peer,
    in_pytorch,
    operator,
)
from torchtex.metrics import accuracy, matched_accuracy

PAPER_RECIPES = [name for name in torchtex.RECIPES if name.startswith(("haddad", "chang"))]


def slack(at: Case) -> float:
    """The regions of the smallest mosaic are narrower than a window, so any method is mostly guessing."""
    return 0.5 if at.size == SMALL else 0.02


def fit_forest(samples: list[Tensor]) -> Forest:
    masks = [torch.full(sample.shape[1:], label) for label, sample in enumerate(samples)]
    return Forest(samples, masks, 8, 3000)


@cache
def sample_forest(classes: int) -> Forest:
    return fit_forest(inputs.samples(Case(), classes))


def errors_no_more(at: Case, classes: int, label=lambda result: result) -> Check:
    truth = inputs.truth(at, classes)
    return as_good(lambda result: -accuracy(torch.as_tensor(label(result)).view_as(truth), truth), slack(at))


def models_no_worse(at: Case, classes: int) -> Check:
    batch = inputs.mosaic(at, classes)
    return errors_no_more(at, classes, lambda model: model(batch[0] if isinstance(model, Forest) else batch))


@operator("Segmenter", sizes=TO_4096, batched=True, vary={"classes": CLASSES})
def segmenter(at: Case, classes: int = 5) -> Contest:
    model, batch = inputs.model(classes, device=at.device), inputs.mosaic(at, classes)
    if batch.is_cpu:
        forest = sample_forest(classes)
        peers = {"forest": Peer(lambda: np.stack([forest(image) for image in batch]))}
        return Contest(partial(model, batch), peers, errors_no_more(at, classes))
    return Contest(partial(model, batch))


@operator("Segmenter, from a mask", sizes=TO_2048)
def mask_segmenter(at: Case) -> Contest:
    model, batch = mask_model(at.device), inputs.mosaic(at, 5)
    return Contest(partial(model, batch))


@cache
def mask_model(device: str) -> torchtex.Segmenter:
    at = Case(device=device)
    return torchtex.fit(inputs.mosaic(at, 5), inputs.truth(at, 5))


for name in "probabilities", "unfamiliarity":

    @operator(f"Segmenter.{name}")
    def trust(at: Case, name: str = name) -> Contest:
        return Contest(partial(getattr(mask_model(at.device), name), inputs.mosaic(at, 5)))


@operator("VolumeSegmenter", sizes=(SMALL, BASE))
def volume_segmenter(at: Case) -> Contest:
    """Eight slices. `benchmarks/volumes.py` has a peer."""
    volume = inputs.mosaic(at, 5)[:, :, None].repeat(1, 1, 8, 1, 1)
    return Contest(partial(volume_model(at.device), volume))


@cache
def volume_model(device: str) -> torchtex.Segmenter:
    at = Case(SMALL, device=device)
    return torchtex.fit(inputs.mosaic(at, 5)[:, :, None], inputs.truth(at, 5)[:, None], spacing=(1, 1, 1))


@operator("fit_samples", sizes=TO_2048[:4], vary={"classes": (2, 8)})
def fit_samples(at: Case, classes: int = 5) -> Contest:
    samples = inputs.samples(at, classes)
    peers = {"forest": Peer(partial(fit_forest, samples))}
    return Contest(partial(torchtex.fit_samples, samples), peers, models_no_worse(at, classes))


@operator("fit", sizes=TO_2048)
def fit(at: Case) -> Contest:
    """One image with a full mask. The forest takes as many pixels as it would of five samples."""
    images, masks = list(inputs.mosaic(at, 5)), list(inputs.truth(at, 5))
    peers = {"forest": Peer(partial(Forest, images, masks, 8, 15_000))}
    return Contest(partial(torchtex.fit, images, masks), peers, models_no_worse(at, 5))


@operator("Trainer", sizes=TO_2048[:4])
def trainer(at: Case) -> Contest:
    """Describing an image, fitting every 16th row and labelling it. `benchmarks.painting` times a stroke."""
    image, truth = inputs.mosaic(at, 5)[0], inputs.truth(at, 5)[0]
    mask = torch.full_like(truth, -1)
    mask[::16] = truth[::16]
    return Contest(partial(calls.paint, image, mask))


@operator("cluster", sizes=TO_2048, vary={"classes": (2, 8, None)})
def cluster(at: Case, classes: int | None = 5) -> Contest:
    """The peer is always told the count."""
    batch, truth = inputs.mosaic(at, classes or 5), inputs.truth(at, classes or 5)[0]
    peers = {"k-means": Peer(partial(kmeans_peer, batch[0], classes or 5))}
    check = as_good(lambda labels: -matched_accuracy(labels.view_as(truth), truth), slack(at))
    return Contest(partial(torchtex.cluster, batch, classes), peers, check)


def texton_parts(at: Case) -> tuple[Any, ...]:
    """The arguments of `calls.texton_labels`: ring/wedge filters, 64 textons, 5 classes, a window of 25."""
    bank = torchtex.RingWedge().to(at.device)
    return inputs.mosaic(at, 5), bank, *(part.to(at.device) for part in _texton_model()), 25


@cache
def _texton_model() -> tuple[Tensor, Tensor]:
    responses = torchtex.RingWedge()(torch.stack(inputs.samples(Case(), 5)))
    centres = torchtex.TextonDictionary(64, responses.shape[1]).fit(responses, pixels=8192).centres
    return centres, torchtex.global_histogram(torchtex.assign_textons(responses, centres), 64) + 1e-6


@operator("ring/wedge pipeline", sizes=TO_4096, batched=True)
def texton_pipeline(at: Case) -> Contest:
    batch, bank, centres, models, window = parts = texton_parts(at)
    responses = banks.by_fft(batch, bank.kernels)

    def plain() -> Tensor:
        codes = windows.plain_nearest(responses(), centres)
        return windows.plain_window_chi2(codes, models, window).argmin(1)

    def in_opencv() -> np.ndarray:
        codes = windows.plain_nearest(torch.from_numpy(filters()), centres).numpy()
        distances = windows.sklearn_chi2(windows.opencv_histogram(codes, 64, window), models.numpy())
        return distances.argmin(1)

    filters = banks.in_opencv(bank, inputs.array(batch[:, 0]))
    peers = {"OpenCV + scikit-learn": Peer(in_opencv), **in_pytorch(plain, compiled=False)}
    return Contest(partial(calls.texton_labels, *parts), peers, same(0.01))


@operator("paper recipes", sizes=(), vary={"recipe": PAPER_RECIPES}, once=True)
def paper_recipes(at: Case, recipe: str = "haddad-brodatz-L24") -> Contest:
    """Fitting and labelling: 16 classes if supervised, or else a chosen count in the colour photograph."""
    if "brodatz" in recipe:
        return Contest(partial(calls.fit_and_label, inputs.samples(at, 16), inputs.mosaic(at, 16), recipe))
    return Contest(partial(torchtex.cluster, inputs.colour(at), recipe=recipe))


@operator("fit_dictionary")
def fit_dictionary(at: Case) -> Contest:
    return Contest(partial(torchtex.fit_dictionary, list(inputs.grey(at)), recipe="haddad-natural-L2"))


@operator("tune_recipe", "recipe_variants", sizes=ONE_SIZE, once=True)
def tune_recipe(at: Case) -> Contest:
    """Two variants on one image."""
    pairs = list(inputs.mosaic(at, 3)), list(inputs.truth(at, 3))
    variants = torchtex.recipe_variants("haddad-natural-L2")[:2]
    return Contest(partial(torchtex.tune_recipe, variants, *pairs, count_given=True))


@operator("Segmenter.save", sizes=ONE_SIZE)
def save(at: Case) -> Contest:
    return Contest(partial(calls.saved_afresh, inputs.model(5, device=at.device).save))


@operator("load", sizes=ONE_SIZE)
def load(at: Case) -> Contest:
    inputs.model(5).save(path := inputs.scratch() / "model")
    return Contest(partial(torchtex.load, path))
