"""The table of operators. Each file adds one group of it, and the speed page keeps their order."""

from importlib import import_module

from benchmarks.speed.table import OPERATORS

GROUPS = ("descriptors", "textons", "histograms", "labelling", "segmenting", "boundaries", "scores")
GROUPS += ("measuring", "data", "commands")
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
    "Spacing",
}

# They need a download or a display, so `benchmarks/deep.py` and `benchmarks/painting.py` time them.
TIMED_ELSEWHERE = {"Pretrained", "torchtex paint"}

__all__ = ["OPERATORS", "TIMED_ELSEWHERE", "UNTIMED"]
