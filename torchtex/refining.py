"""The stages that a recipe applies to finished labels."""

from torch import Tensor

from torchtex.costs.histogram import HistogramScorer
from torchtex.costs.scorer import Scorer
from torchtex.features.tiling import in_strips
from torchtex.labelling.edge_cut import edge_cut
from torchtex.labelling.regions import connected_regions, refine_by_colour

UPRIGHT_EDGES = (
    1  # the layout of formats 1 and 2, whose edge cut looks only across and down, in a smaller disc
)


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
    """χ² between the halves of a disc, for the links across and down.

    Both get the strongest direction's: a slanted border is weak across and down, and would be cut in steps.
    The radius is a whole window, since smaller halves differ as much within a coarse texture as at a border.
    """
    from torchtex.boundaries.half_disc import WIDEST_RADIUS, half_disc_gradient

    codes = in_strips(lambda strip: scorer.codes(strip)[:, None], image, scorer.radius)[:, 0]
    upright, window = scorer.setting.layout == UPRIGHT_EDGES, scorer.recipe.window
    radius = min(max(window // 2, 1) if upright else window, WIDEST_RADIUS)
    gradients = half_disc_gradient(codes, scorer.code_count, radius, 2 if upright else 4)[0].clamp(min=0)
    return gradients if upright else gradients.amax(0).expand(2, -1, -1)
