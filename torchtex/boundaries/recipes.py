"""Boundary detectors, as data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torchtex._checks import check_choice
from torchtex.boundaries.half_disc import checked_radii


@dataclass(frozen=True)
class Cue:
    """A code map and the radius of its discs.

    `colour` names CIELAB channels, and `texture` is a descriptor of L*, as `make_descriptor` takes it.
    A lone channel gets regular bins and LBP has its own codes. Anything else gets a dictionary of `bins`.
    """

    colour: str = ""
    texture: str | Mapping[str, Any] | None = None
    bins: int = 32
    radius: int = 10

    def __post_init__(self) -> None:
        check_choice(self.colour, "colour", ("L", "a", "b", "ab", "Lab", *[""] * bool(self.texture)))
        checked_radii(self.bins, [self.radius], 1)


@dataclass(frozen=True)
class BoundaryRecipe:
    """Cues and the `model` that joins them: "logistic", or a "network" that sees them at three scales.

    The model "deep" is that network with DINOv2's tokens as well.
    """

    cues: tuple[Cue, ...]
    model: str = "logistic"

    def __post_init__(self) -> None:
        check_choice(self.model, "model", ("logistic", "network", "deep"))
        if not self.cues or not all(isinstance(cue, Cue) for cue in self.cues):
            raise ValueError(f"cues must be one Cue or more, got {self.cues!r}")


def _colour(lightness_radius: int, radius: int) -> tuple[Cue, ...]:
    return Cue("L", None, 12, lightness_radius), Cue("a", None, 25, radius), Cue("b", None, 25, radius)


def _single(colour: str, texture: str | None, radius: int) -> BoundaryRecipe:
    return BoundaryRecipe((Cue(colour, texture, radius=radius),))


_SMALL_BANK = {"name": "berkeley", "sigmas": [0.8], "orientations": 4}
_SMALL_DISCS = *_colour(5, 5), Cue("", _SMALL_BANK, 24, 7)

BOUNDARY_RECIPES = {
    "default": BoundaryRecipe(_SMALL_DISCS, "network"),
    "deep": BoundaryRecipe(_SMALL_DISCS, "deep"),
    "haddad-brodatz-E1": _single("", "ring-wedge", 28),
    "haddad-brodatz-E2": _single("", "berkeley", 28),
    "haddad-brodatz-E3": _single("", "lbp", 28),
    "haddad-brodatz-E4": _single("", "mr8", 28),
    "haddad-natural-E1": _single("Lab", None, 10),
    "haddad-natural-E2": _single("", "ring-wedge", 12),
    "haddad-natural-E3": _single("", "lbp", 12),
    "haddad-natural-E4": _single("Lab", "ring-wedge", 10),
    "haddad-natural-E5": BoundaryRecipe((*_colour(6, 12), Cue("", "berkeley", radius=12))),
}


def find_recipe(recipe: str | BoundaryRecipe) -> BoundaryRecipe:
    if isinstance(recipe, BoundaryRecipe):
        return recipe
    check_choice(recipe, "recipe", list(BOUNDARY_RECIPES))
    return BOUNDARY_RECIPES[recipe]
