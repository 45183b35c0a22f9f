"""The stages that a recipe applies to finished labels."""

from torch import Tensor

from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.scorer import Scorer
from torchtex.features.tiling import in_strips
from torchtex.labelling.edge_cut import edge_cut
from torchtex.labelling.regions import connected_regions, refine_by_colour


def refine(labels: Tensor, image: Tensor, scorer: Scorer) -> Tensor:
    """Apply each stage of the scorer's recipe to the labels `(H, W)` of `image` `(1, C, H, W)`."""
    for stage in scorer.recipe.refine:
        if stage == "components":
            labels = connected_regions(labels)
        elif stage == "colours":
            labels = refine_by_colour(labels, image[0])
        else:
            assert isinstance(scorer, HistogramScorer)
            labels = edge_cut(labels, _texton_gradients(image, scorer), scorer.recipe.window)
    return labels


def _texton_gradients(image: Tensor, scorer: HistogramScorer) -> Tensor:
    """χ² between the halves of a disc as wide as the window, across and down."""
    from torchtex.boundaries.half_disc import WIDEST_RADIUS, half_disc_gradient

    codes = in_strips(lambda strip: scorer.codes(strip)[:, None], image, scorer.radius)[:, 0]
    radius = min(max(scorer.recipe.window // 2, 1), WIDEST_RADIUS)
    return half_disc_gradient(codes, scorer.code_count, radius, 2)[0].clamp(min=0)
