"""The table of operators. Each file adds one group of it, and the speed page keeps their order."""

from importlib import import_module

from benchmarks.speed.table import OPERATORS

GROUPS = ("descriptors", "textons", "histograms", "labelling", "segmenting", "boundaries", "scores")
GROUPS += ("data", "commands")
for group in GROUPS:
    import_module(f"{__name__}.{group}")

# Public names with nothing to time: tables, and records that only hold their fields.
UNTIMED = {
    "BOUNDARY_RECIPES",
    "BoundaryRecipe",
    "Cue",
    "DESCRIPTORS",
    "LAYOUTS",
    "Mosaic",
    "RECIPES",
    "Recipe",
    "Report",
}

__all__ = ["OPERATORS", "UNTIMED"]
