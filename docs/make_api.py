"""Writes api.md from the package's signatures and docstrings: python docs/make_api.py"""

import inspect
from collections import defaultdict
from pathlib import Path

import torchtex

HEAD = """# API

Every public name, and the start of its docstring; `help(name)` has the rest. Shapes follow the
[conventions](architecture.md#conventions). `python docs/make_api.py` writes this page.
"""
# Each heading, and the parts of the package that go under it.
GROUPS = {
    "[Segmenting](segmenting.md)": ["fitting", "loading", "segmenter"],
    "[Painting](painting.md)": ["trainer"],
    "[Volumes](volumes.md)": ["volumes"],
    "[Without training](unsupervised.md)": ["clustering"],
    "[Recipes](recipes.md)": ["recipes"],
    "[Files](files.md) and [runs](runs.md)": ["files", "runs"],
    "[Descriptors](descriptors.md)": ["features"],
    "[Measuring texture](measuring.md)": ["tables"],
    "[Textons and histograms](textons.md)": ["textons", "histograms"],
    "[Graph cuts](graph-cuts.md) and other labelling": ["labelling"],
    "[Boundaries](boundaries.md)": ["boundaries"],
    "[Scoring](scoring.md)": ["evaluation", "metrics"],
    "[Data sets and mosaics](datasets.md)": ["datasets"],
    "Plots": ["plots"],
}
# Tables have no docstring or module of their own.
TABLES = {
    "BOUNDARY_RECIPES": ("boundaries.recipes", "Each shipped detector's `BoundaryRecipe`, by name."),
    "DESCRIPTORS": ("features.registry", "Each descriptor's class, by name."),
    "RECIPES": ("recipes", "Each named `Recipe`."),
    "datasets.LAYOUTS": ("datasets.layouts", "The layouts of a mosaic, by name."),
}


def public(module=torchtex, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        yield from public(value, f"{name}.") if inspect.ismodule(value) else [(prefix + name, value)]


def arguments(value):
    """The signature without its types, and with long defaults left out."""
    shown = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        name, equals, default = str(parameter.replace(annotation=parameter.empty)).partition("=")
        shown.append(name + equals + (default if len(default) <= 20 else "…"))
    return ", ".join(shown)


def page():
    heading_of = {part: heading for heading, parts in GROUPS.items() for part in parts}
    rows = defaultdict(list)
    for name, value in public():
        if name in TABLES:
            module, summary = TABLES[name]
        else:
            module = value.__module__.removeprefix("torchtex.")
            summary = " ".join(value.__doc__.split("\n\n")[0].split())
            name += f"({arguments(value)})"
        rows[heading_of[module.split(".")[0]]].append((module, name, summary.replace("|", r"\|")))
    sections = [
        f"## {heading}\n\n| `torchtex.` | |\n|---|---|\n"
        + "".join(f"| `{name}` | {summary} |\n" for _, name, summary in sorted(rows[heading]))
        for heading in GROUPS
    ]
    return "\n".join([HEAD, *sections])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
