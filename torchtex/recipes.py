"""Recipes: a choice at each stage from image to labels, as data."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from torchtex._checks import check_choice, check_integer
from torchtex.textons.dictionary import METHODS, MOST_TEXTONS


@dataclass(frozen=True)
class Recipe:
    """How to describe pixels, score them against each class, and label them.

    `descriptor` is what `make_descriptor` takes, or None for the pixels themselves. `textons`, `dictionary`,
    `histograms` and `metric` belong to the "histogram" score and `components` to the others. The "context"
    score finds its own windows, so it has no use for `window`.
    """

    descriptor: str | Mapping[str, Any] | None = None
    score: str = "context"
    label: str = "expansion"
    window: int = 25
    textons: int = 64
    dictionary: str = "kmeans"
    histograms: str = "one"
    metric: str = "chi2"
    components: int = 6

    def __post_init__(self) -> None:
        check_choice(self.score, "score", ("context", "histogram", "mixture"))
        check_choice(self.label, "label", ("nearest", "expansion"))
        check_integer(self.window, "window", 1, 1024)
        check_integer(self.textons, "textons", 1, MOST_TEXTONS)
        check_choice(self.dictionary, "dictionary", METHODS)
        check_choice(self.histograms, "histograms", ("one", "several", "border"))
        check_choice(self.metric, "metric", ("chi2", "quadratic"))
        check_integer(self.components, "components", 1, 64)


def _textons(descriptor: str, histograms: str, label: str) -> Recipe:
    return Recipe(
        descriptor, "histogram", label, dictionary="mixture", histograms=histograms, metric="quadratic"
    )


RECIPES = {
    "default": Recipe(),
    "haddad-brodatz-L1": _textons("ring-wedge", "one", "nearest"),
    "haddad-brodatz-L2": _textons("ring-wedge", "several", "nearest"),
    "haddad-brodatz-L3": _textons("ring-wedge", "border", "nearest"),
    "haddad-brodatz-L4": _textons("ring-wedge", "border", "expansion"),
    "haddad-brodatz-L25": Recipe("ring-wedge", "mixture", "nearest"),
    "haddad-brodatz-L26": Recipe("patches", "mixture", "nearest"),
}


def find_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str) or recipe not in RECIPES:
        names = get_close_matches(str(recipe), RECIPES) or RECIPES
        raise ValueError(f"recipe {recipe!r} is unknown; try {', '.join(names)}")
    return RECIPES[recipe]
