"""Recipes: a choice at each stage from image to labels, as data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from torchtex._checks import check_choice, check_integer, check_positive
from torchtex.features.registry import DINOV2
from torchtex.textons.dictionary import METHODS, MOST_TEXTONS

SCORES = ("context", "histogram", "mixture", "distance", "boundaries")
LABELS = ("nearest", "relaxation", "expansion", "fuzzy", "split-merge")
REFINEMENTS = ("edges", "components", "colours")

# The options that belong to one choice at a stage, and do nothing beside any other.
OPTIONS = {
    ("score", "context"): ("components", "network"),
    ("score", "histogram"): ("window", "textons", "dictionary", "histograms", "metric"),
    ("score", "mixture"): ("window", "components"),
    ("label", "split-merge"): ("threshold",),
}


@dataclass(frozen=True)
class Recipe:
    """How to describe pixels, score them against each class, label them, and refine the labels.

    `descriptor` is what `make_descriptor` takes, or None for the pixels themselves. `grey` describes the luma
    of RGB images, `pca` keeps that many principal components, and `position` adds each pixel's place.
    `textons`, `dictionary`, `histograms` and `metric` belong to the "histogram" score, `components` to the
    mixtures that `fit` learns, and `threshold` to "split-merge". The "context" score finds its own windows,
    and also reads the tokens of `network`, which is the timm name of a pretrained one.
    With no `label`, that score gets "relaxation" and the others "expansion".
    """

    descriptor: str | Mapping[str, Any] | None = None
    score: str = "context"
    label: str = ""
    window: int = 25
    textons: int = 64
    dictionary: str = "kmeans"
    histograms: str = "one"
    metric: str = "chi2"
    components: int = 6
    refine: Sequence[str] = ()
    grey: bool = False
    pca: int = 0
    position: bool = False
    threshold: float = 1.0
    network: str | None = None

    def __post_init__(self) -> None:
        check_choice(self.score, "score", SCORES)
        if self.label == "":
            object.__setattr__(self, "label", "relaxation" if self.score == "context" else "expansion")
        check_choice(self.label, "label", LABELS)
        check_integer(self.window, "window", 1, 1024)
        check_integer(self.textons, "textons", 1, MOST_TEXTONS)
        check_choice(self.dictionary, "dictionary", METHODS)
        check_choice(self.histograms, "histograms", ("one", "several", "border"))
        check_choice(self.metric, "metric", ("chi2", "quadratic", "emd"))
        check_integer(self.components, "components", 1, 64)
        object.__setattr__(
            self, "refine", (self.refine,) if isinstance(self.refine, str) else (*self.refine,)
        )
        for stage in self.refine:
            check_choice(stage, "each stage of refine", REFINEMENTS)
        check_choice(self.grey, "grey", (False, True))
        check_integer(self.pca, "pca", 0)
        check_choice(self.position, "position", (False, True))
        check_positive(self.threshold, "threshold")
        if not isinstance(self.network, str | None):
            raise TypeError(f"network must be the name of a timm model, got {self.network!r}")
        for choice, made, scores in (
            ("refine 'edges'", "edges" in self.refine, ("histogram",)),
            (f"label {self.label!r}", self.label in ("fuzzy", "split-merge"), ("distance",)),
            ("pca", self.pca, ("histogram", "mixture", "distance")),
            ("position", self.position, ("mixture", "distance")),
            ("a network", self.network is not None, ("context",)),
            ("a descriptor", self.descriptor is not None, SCORES[:-1]),
        ):
            if made:
                check_choice(self.score, f"with {choice}, score", scores)

    @property
    def trainable(self) -> bool:
        """Whether `fit` takes it. `cluster` takes every recipe."""
        return self.score in SCORES[:3] and not self.position and "components" not in self.refine

    def check_options(self, names: Iterable[str]) -> None:
        """Refuse any of these options that does nothing in this recipe."""
        for name in names:
            owners = [owner for owner, options in OPTIONS.items() if name in options]
            if owners and not any(getattr(self, stage) == choice for stage, choice in owners):
                stage, choices = owners[0][0], " or ".join(choice for _, choice in owners)
                raise ValueError(
                    f"--{name} goes with --{stage} {choices}, but the {stage} is {getattr(self, stage)}"
                )


def _textons(descriptor: str | Mapping[str, Any], **choices: Any) -> Recipe:
    return Recipe(descriptor, "histogram", "nearest", dictionary="mixture", metric="quadratic", **choices)


def _haddad(name: str, table: Sequence[tuple[Recipe, Mapping[int, str]]]) -> dict[str, Recipe]:
    rows = {code: replace(base, **_VARIANTS[kind]) for base, kinds in table for code, kind in kinds.items()}
    return {f"haddad-{name}-L{code}": rows[code] for code in sorted(rows)}


# The columns of Figures 7.1 and 7.2 of Haddad (2007).
_VARIANTS: dict[str, dict[str, Any]] = {
    "one": {},
    "several": {"histograms": "several"},
    "border": {"histograms": "border"},
    "cut": {"histograms": "border", "label": "expansion"},
    "edges": {"histograms": "border", "label": "expansion", "refine": ("edges",)},
    "mixture": {"score": "mixture", "dictionary": "kmeans", "metric": "chi2"},
    "post": {"histograms": "border", "refine": ("components", "colours")},
    "moves": {"label": "expansion", "refine": ("components",)},
    "border moves": {"histograms": "border", "label": "expansion", "refine": ("components",)},
}
_BRODATZ = [
    (_textons("ring-wedge"), {1: "one", 2: "several", 3: "border", 4: "cut", 5: "edges", 25: "mixture"}),
    (_textons("patches", textons=32), {6: "one", 7: "several", 8: "border", 9: "cut", 10: "edges"}),
    (_textons("sorted-ring-wedge"), {11: "one", 12: "several", 13: "cut", 14: "edges"}),
    (_textons("mr8"), {15: "one", 16: "several"}),
    (_textons({"name": "gabor", "part": "even"}), {17: "one", 18: "several"}),
    (_textons("berkeley"), {19: "one", 20: "several"}),
    (_textons("lbp"), {21: "one", 22: "several", 23: "cut", 24: "edges"}),
    (_textons("patches"), {26: "mixture"}),
    (_textons("patches", pca=9), {27: "mixture"}),
    (_textons("blobworld"), {28: "mixture"}),
    (_textons("gradients"), {29: "one"}),
]
_NATURAL = [
    (_textons({"name": "patches", "size": 3}, textons=32), {1: "moves"}),
    (_textons("patches", textons=32, pca=9), {2: "moves"}),
    (_textons("cielab", textons=32), {3: "one", 4: "border", 5: "post", 6: "border moves"}),
    (_textons("ring-wedge", textons=32, grey=True), {7: "one", 8: "border", 9: "post", 10: "border moves"}),
    (_textons("lbp", grey=True), {11: "one"}),
    (_textons("cielab+ring-wedge", textons=32), {12: "one", 13: "border", 14: "post", 15: "border moves"}),
    (
        Recipe("cielab+blobworld", "mixture", "nearest", refine=("components", "colours"), position=True),
        {16: "one"},
    ),
]
_GLCM = {"name": "glcm", "distance": 1, "window": 32}
_LAWS = {"name": "laws", "size": 5, "window": 32, "masks": ["EE", "EL", "ES", "SL", "RR"]}
# At the descriptor's own gain, most energies saturate. Of 4, 16 and 64, this did best on training mosaics.
_GABOR = {"name": "even-gabor", "gain": 16}

RECIPES = {
    "default": Recipe(),
    "deep": Recipe(network=DINOV2),
    "photographs": Recipe(score="boundaries"),
    **_haddad("brodatz", _BRODATZ),
    **_haddad("natural", _NATURAL),
    "chang-glcm-fcm": Recipe(_GLCM, "distance", "fuzzy", grey=True),
    "chang-glcm-spmg": Recipe(_GLCM, "distance", "split-merge", grey=True),
    "chang-laws-fcm": Recipe(_LAWS, "distance", "fuzzy", grey=True),
    "chang-laws-spmg": Recipe(_LAWS, "distance", "split-merge", grey=True),
    "chang-gabor-clst": Recipe(_GABOR, "distance", "nearest", grey=True),
}


def find_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str) or recipe not in RECIPES:
        holding = [name for name in RECIPES if str(recipe).lower() in name.lower()]
        names = holding[:3] or get_close_matches(str(recipe), RECIPES, cutoff=0)
        raise ValueError(
            f"recipe {recipe!r} is unknown; try {', '.join(names)}, or list them with torchtex recipes"
        )
    return RECIPES[recipe]
