"""List the named recipes with their parts."""

import argparse
import json
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchtex.recipes import Recipe


def descriptor(text: str) -> Any:
    return json.loads(text) if text.lstrip().startswith("{") else text


def stages(text: str) -> list[str]:
    return [] if text == "none" else text.split(",")


_FLAG = {"action": argparse.BooleanOptionalAction}
PARTS: dict[str, dict[str, Any]] = {
    "descriptor": {"type": descriptor, "help": "a name, NAME+NAME, or JSON with a name and arguments"},
    "network": {"metavar": "NAME", "help": "a pretrained timm model whose tokens are further cues"},
    "grey": {**_FLAG, "help": "describe the luma of RGB images"},
    "pca": {"type": int, "metavar": "N", "help": "principal components to keep; 0 for no PCA"},
    "position": {**_FLAG, "help": "add each pixel's place to its vector"},
    "score": {"help": "context, histogram, mixture, distance or boundaries"},
    "textons": {"type": int, "metavar": "N", "help": "the size of the dictionary"},
    "dictionary": {"help": "kmeans or mixture"},
    "histograms": {"help": "one, several or border"},
    "metric": {"help": "chi2, quadratic or emd"},
    "window": {"type": int, "metavar": "PIXELS", "help": "the side of the square that is scored"},
    "components": {"type": int, "metavar": "N", "help": "Gaussians a class"},
    "label": {"help": "nearest, relaxation, expansion, fuzzy or split-merge"},
    "threshold": {"type": float, "help": "of split-merge, in standard deviations"},
    "refine": {"type": stages, "help": "none, or any of edges, components and colours, joined by commas"},
}
# Help for `fit`, which refuses what only clustering can do.
_FOR_FITTING = {
    "position": argparse.SUPPRESS,
    "score": "context, histogram or mixture",
    "label": "nearest, relaxation or expansion",
    "threshold": argparse.SUPPRESS,
    "refine": "none, or any of edges and colours, joined by commas",
}


def add_recipe_options(parser: argparse.ArgumentParser, fitting: bool = False) -> None:
    group = parser.add_argument_group("recipe", "Start from a named recipe, and change any of its parts.")
    group.add_argument("--recipe", metavar="NAME", help="see `torchtex recipes` (default: default)")
    for part, options in PARTS.items():
        option = group.add_argument(f"--{part}", **options)
        if fitting:
            option.help = _FOR_FITTING.get(part, option.help)
    group.add_argument("--seed", type=int, default=0, metavar="N", help="of every random choice (default: 0)")


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in ("recipe", *PARTS) if (value := getattr(arguments, name)) is not None}


def chosen_recipe(arguments: argparse.Namespace) -> "Recipe":
    from torchtex.features.registry import make_descriptor
    from torchtex.recipes import find_recipe

    changes = given_options(arguments)
    recipe = find_recipe(changes.pop("recipe", "default"))
    if recipe.label == "relaxation":  # the default's own: another score gets its own
        changes.setdefault("label", "")
    recipe = replace(recipe, **changes)
    if recipe.descriptor is not None:
        make_descriptor(recipe.descriptor)  # a wrong one fails now, not once an image
    recipe.check_options(changes)
    return recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Those marked fit work with `torchtex fit`. All work with `torchtex segment --classes`."


def run(arguments: argparse.Namespace) -> None:
    from torchtex.boundaries.recipes import BOUNDARY_RECIPES
    from torchtex.recipes import RECIPES

    rows = [("recipe", "use", "descriptor", "score", "label", "other parts")]
    for name, recipe in RECIPES.items():
        others = [
            f"{field.name}={_shown(getattr(recipe, field.name))}"
            for field in fields(recipe)[3:]
            if getattr(recipe, field.name) != field.default
        ]
        use, label = (
            "fit, cluster" if recipe.trainable else "cluster",
            "merging" if recipe.score == "boundaries" else recipe.label,
        )
        described = recipe.descriptor or "pixels"
        if not isinstance(described, str):
            others[:0] = [
                f"descriptor.{key}={_shown(value)}" for key, value in described.items() if key != "name"
            ]
            described = described["name"]
        rows.append((name, use, described, recipe.score, label, " ".join(others)))
    for name, detector in BOUNDARY_RECIPES.items():
        cues = (" and ".join(filter(None, [cue.colour, _named(cue.texture)])) for cue in detector.cues)
        rows.append((name, "boundaries", ", ".join(cues), "half discs", detector.model, ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _named(descriptor: str | Mapping[str, Any] | None) -> str | None:
    return descriptor["name"] if isinstance(descriptor, Mapping) else descriptor


def _shown(value: object) -> str:
    return ",".join(value) if isinstance(value, (list, tuple)) else str(value)
