"""Boundaries, and the regions between them."""

from functools import partial
from typing import Any

import torch
from skimage.segmentation import felzenszwalb

import torchtex
from benchmarks.speed import calls, inputs
from benchmarks.speed.agreement import as_good, close
from benchmarks.speed.inputs import array
from benchmarks.speed.peers import windows
from benchmarks.speed.table import (
    ONE_SIZE,
    SMALL,
    TEXTONS,
    TO_2048,
    Case,
    Contest,
    Peer,
    in_pytorch,
    operator,
)
from torchtex._kernels.half_disc import disc_masks
from torchtex.metrics import score_regions

ORIENTATIONS = 8


@operator("half_disc_gradient", sizes=TO_2048, batched=True, vary={"textons": TEXTONS, "radius": (2, 20, 50)})
def half_disc_gradient(at: Case, textons: int = 64, radius: int = 10) -> Contest:
    """Each orientation counts the rim that enters and leaves, and sums a quotient over the bins."""
    codes, masks = inputs.codes(at, textons), disc_masks(radius, ORIENTATIONS).to(at.device)
    peers = {
        "OpenCV": Peer(partial(windows.opencv_half_disc, array(codes), textons, array(masks))),
        **in_pytorch(
            windows.plain_half_disc,
            codes,
            textons,
            masks,
            compiled=not codes.is_cpu,
            around=windows.image_by_image,
        ),
    }
    if codes.is_cpu and radius > 10:  # conv2d's time grows with the disc's area, to minutes
        del peers["plain PyTorch"]
    ours = partial(torchtex.half_disc_gradient, codes, textons, radius, ORIENTATIONS)
    return Contest(ours, peers, close(1e-3), ORIENTATIONS * (2 * (2 * radius + 1) + 3 * textons))


@operator("HalfDiscGradient")
def half_disc_module(at: Case) -> Contest:
    return Contest(partial(torchtex.HalfDiscGradient(), inputs.grey(at)))


@operator("fit_parabolas")
def fit_parabolas(at: Case) -> Contest:
    return Contest(partial(torchtex.fit_parabolas, inputs.features(at)[:, :ORIENTATIONS], 10))


@operator("suppress_non_maxima")
def suppress_non_maxima(at: Case) -> Contest:
    return Contest(partial(torchtex.suppress_non_maxima, inputs.strengths(at)))


@operator("detect_boundaries", "BoundaryDetector", vary={"recipe": ("haddad-natural-E5",)})
def detect_boundaries(at: Case, recipe: str = "default") -> Contest:
    return Contest(partial(torchtex.detect_boundaries, inputs.colour(at), recipe=recipe))


@operator("region_hierarchy", "RegionHierarchy")
def region_hierarchy(at: Case) -> Contest:
    return Contest(partial(calls.regions_of, inputs.strengths(at)[0], 20))


@operator("segment_by_boundaries", sizes=TO_2048)
def segment_by_boundaries(at: Case) -> Contest:
    """On a mosaic of tinted textures. The loss is the share of the true regions that is not covered."""
    truth = inputs.truth(at, 5)[0]
    tints = 0.4 + 0.6 * torch.rand(3, 5, generator=torch.Generator().manual_seed(0)).to(at.device)
    batch = inputs.mosaic(at, 5) * tints[:, truth]
    pixels = array(batch[0].movedim(0, 2).contiguous())

    def loss(labels: Any) -> float:
        return (
            1
            - score_regions(torch.as_tensor(labels).view_as(truth), truth, connected=True).scores()[
                "covering"
            ]
        )

    peers = {"felzenszwalb": Peer(partial(felzenszwalb, pixels, 300, 0.8, 200))}
    check = as_good(loss, 0.5 if at.size == SMALL else 0.05)
    return Contest(partial(torchtex.segment_by_boundaries, batch), peers, check)


@operator("fit_boundaries", sizes=ONE_SIZE)
def fit_boundaries(at: Case) -> Contest:
    """Ten steps of training, where the default is 200."""
    return Contest(
        partial(torchtex.fit_boundaries, [*inputs.mosaic(at, 5)], [*inputs.truth(at, 5)], steps=10)
    )


@operator("load_boundaries", sizes=ONE_SIZE)
def load_boundaries(at: Case) -> Contest:
    return Contest(partial(torchtex.load_boundaries))


@operator("overlay_boundaries", sizes=ONE_SIZE)
def overlay_boundaries(at: Case) -> Contest:
    return Contest(partial(torchtex.overlay_boundaries, inputs.colour(at)[0], inputs.strengths(at)[0]))
