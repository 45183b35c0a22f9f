"""The tables and plots of docs/comparisons.md, from the saved results."""

from functools import partial
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import saved
from benchmarks.comparisons import EDGE_CUTS, GROUPS, WINDOWS
from torchtex import RECIPES, Recipe

Table = list[list[str]]

# What each change is worth: the thesis's words or figure, and the pairs of recipes that differ by it.
CHANGES = {
    "Expansion": ("5 to 10", [("L3", "L4"), ("L8", "L9")]),
    "Expansion and border histograms": (
        "5 to 10",
        [("L1", "L4"), ("L6", "L9"), ("L11", "L13"), ("L21", "L23")],
    ),
    "Border histograms": ("small gain", [("L1", "L3"), ("L6", "L8")]),
    "Several histograms": ("small gain", [(f"L{n}", f"L{n + 1}") for n in (1, 6, 11, 15, 17, 19, 21)]),
    "Sorting the wedges": ("small loss", [("L1", "L11")]),
    "MR8 for ring/wedge": ("larger loss", [("L1", "L15")]),
    "Mixtures for textons": ("loss", [("L1", "L25"), ("L6", "L26")]),
    "PCA of the patches": ("gain", [("L26", "L27")]),
}
# Pixel and region rates of Chang et al.: Table 2 for mosaics, and Table 3 for scenes.
CHANG = {
    "mosaics, chang-glcm-fcm, chosen": (67.1, 39.8),
    "mosaics, chang-laws-fcm, chosen": (73.8, 46.4),
    "mosaics, chang-gabor-clst, chosen": (85.0, 96.0),
    "scenes, chang-glcm-fcm, chosen": (36.0, 14.1),
    "scenes, chang-glcm-fcm, given": (69.1, None),
    "scenes, chang-glcm-spmg, chosen": (38.9, 8.2),
    "scenes, chang-laws-fcm, chosen": (48.8, 20.0),
    "scenes, chang-laws-fcm, given": (67.6, None),
    "scenes, chang-laws-spmg, chosen": (32.1, 3.7),
    "scenes, chang-gabor-clst, chosen": (67.3, 38.8),
    "scenes, chang-gabor-clst, given": (71.2, None),
}
DETECTORS = {
    "mosaics": {"E1": "ring-wedge", "E2": "berkeley", "E3": "lbp", "E4": "mr8"},
    "natural": {
        "E1": "cielab",
        "E2": "ring-wedge",
        "E3": "lbp",
        "E4": "cielab+ring-wedge",
        "E5": "cielab, berkeley",
    },
}
REFINEMENTS = {"edges": "edge cut", "components": "components", "colours": "colour borders"}
RATES = ("pixels", "by label", "connected", "without specks")


def _rows(name: str) -> dict[str, dict]:
    return {row["name"]: row for row in saved(name)["rows"]}


def _table(words: list[str], numbers: list[str], lines: Table) -> Table:
    return [words + numbers, ["---"] * len(words) + ["---:"] * len(numbers), *lines]


def _cells(row: dict, columns: tuple[str, ...], digits: int = 1) -> list[str]:
    return [f"{row[column]:.{digits}f}" for column in columns]


def _with_error(gains: np.ndarray) -> str:
    """The mean over images, and its standard error."""
    return f"{gains.mean():+.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f}"


def _parts(family: str, name: str) -> list[str]:
    """A row's descriptor and method, in words."""
    recipe: Recipe | None = RECIPES.get(f"haddad-{family}-{name.split(',')[0]}")
    if recipe is None:
        return ["", ""]
    descriptor = recipe.descriptor if isinstance(recipe.descriptor, str) else recipe.descriptor["name"]
    method = ["mixture" if recipe.score == "mixture" else recipe.histograms]
    method += ["expansion"] * (recipe.label == "expansion") + [REFINEMENTS[stage] for stage in recipe.refine]
    return [descriptor + ", PCA" * bool(recipe.pca), ", ".join(method)]


def mosaics() -> Table:
    lines = [
        [name, *_parts("brodatz", name), *_cells(row, (*GROUPS,)), f"{row['LCE']:.3f}"]
        for name, row in _rows("comparisons-mosaics").items()
    ]
    return _table(["Recipe", "Descriptor", "Method"], ["All pixels", "Inside", "Near borders", "LCE"], lines)


def changes() -> Table:
    each = {name: np.array(row["each"]) for name, row in _rows("comparisons-mosaics").items()}
    lines = [
        [
            change,
            ", ".join(after for _, after in pairs),
            thesis,
            _with_error(np.mean([each[after] - each[before] for before, after in pairs], 0)),
        ]
        for change, (thesis, pairs) in CHANGES.items()
    ]
    return _table(["Change", "Recipes", "Thesis"], ["Here"], lines)


def edges() -> Table:
    lines = []
    for name, row in _rows("comparisons-edges").items():
        kind, code = name.split(", ")
        gains = _with_error(np.array(row["gains"])), f"{row['true gradient'] - row['before']:+.1f}"
        lines.append(
            [kind, f"{EDGE_CUTS[code]} to {code}", _parts("brodatz", code)[0], f"{row['after']:.1f}", *gains]
        )
    return _table(
        ["Set", "Recipes", "Descriptor"], ["Accuracy", "Gain", "Gain with the true gradient"], lines
    )


def windows() -> Table:
    rows, lines = _rows("comparisons-windows"), []
    for sweep in dict.fromkeys(name.rpartition(", ")[0] for name in rows):
        scores = [rows[f"{sweep}, {window}"]["whole"] for window in WINDOWS]
        kind, code = sweep.split(", ")
        cells = [f"**{score:.1f}**" if score == max(scores) else f"{score:.1f}" for score in scores]
        lines.append([kind, code, RECIPES[f"haddad-brodatz-{code}"].label, *cells])
    return _table(["Set", "Recipe", "Labels by"], [str(window) for window in WINDOWS], lines)


def photographs() -> Table:
    lines = [
        [name, *_parts("natural", name), *_cells(row, ("LCE", "covering"), 3), f"{row['regions']:.1f}"]
        for name, row in _rows("comparisons-photographs").items()
    ]
    return _table(["Recipe", "Descriptor", "Method"], ["LCE", "Covering", "Regions"], lines)


def chang(kind: str) -> Table:
    lines = []
    for name, row in _rows("comparisons-chang").items():
        where, recipe, count = [*name.split(", "), ""][:3]
        if where == kind:
            pixels, regions = (f"{rate:.1f}" if rate else "" for rate in CHANG.get(name, (None, None)))
            ours = _cells(row, ("labels", *RATES))
            lines.append([recipe.removeprefix("chang-"), count, *ours[:2], pixels, *ours[2:], regions])
    numbers = ["Labels", "Pixels", "Paper's", "Regions by label", "Connected", "Without specks", "Paper's"]
    return _table(["Recipe", "Count"], numbers, lines)


def training() -> Table:
    """How many different values each measure takes over a recipe's settings, and which setting won."""
    rows, tested, lines = _rows("comparisons-training"), _rows("comparisons-chang"), []
    for grid in dict.fromkeys(", ".join(name.split(", ")[:2]) for name in rows):
        settings = [row for name, row in rows.items() if name.startswith(grid)]
        if len(settings) > 1:
            measures = "connected", "by label", "tuning's measure"
            values = [str(len({round(row[measure], 6) for row in settings})) for measure in measures]
            words = [*grid.replace("chang-", "").split(", "), tested[f"{grid}, chosen"]["trained"]]
            lines.append([*words, str(len(settings)), *values])
    return _table(["Set", "Recipe", "Chosen"], ["Settings", "Connected", "By label", "All overlaps"], lines)


def gabor() -> Table:
    lines = [
        [*name.split(", "), *_cells(row, ("pixels", "by label"))]
        for name, row in _rows("comparisons-gabor").items()
    ]
    return _table(["Mosaics", "Variant"], ["Pixels", "Regions by label"], lines)


def borders(kind: str) -> Table:
    lines = []
    for name, row in _rows(f"boundary-comparisons-{kind}").items():
        parts = _parts("brodatz" if kind == "mosaics" else kind, name)
        if name in DETECTORS[kind]:
            parts = [DETECTORS[kind][name], "gradient"]
        lines.append([name, *parts, *_cells(row, ("precision", "recall"), 2), f"{row['F']:.3f}"])
    return _table(["Recipe", "Descriptor", "Method"], ["Precision", "Recall", "F"], lines)


TABLES = {
    **{f"comparisons-{table.__name__}": table for table in (mosaics, changes, edges, windows, photographs)},
    **{f"comparisons-{table.__name__}": table for table in (training, gabor)},
    **{f"comparisons-chang-{kind}": partial(chang, kind) for kind in ("mosaics", "scenes")},
    **{f"boundary-comparisons-{kind}": partial(borders, kind) for kind in DETECTORS},
}


def plot_labelling() -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.subplot_mosaic([["mosaics", "mosaics"], ["windows", "photographs"]])
    rows = {name: row for name, row in _rows("comparisons-mosaics").items() if "," not in name}
    for offset, (group, title) in enumerate(
        zip(GROUPS, ("all pixels", "inside", "near borders"), strict=True), -1
    ):
        places = np.arange(len(rows)) + 0.28 * offset
        axes["mosaics"].bar(places, [row[group] for row in rows.values()], 0.28, label=title)
    axes["mosaics"].set_xticks(range(len(rows)), list(rows), fontsize=8)
    axes["mosaics"].set(title="Supervised recipes on mosaics", ylabel="accuracy (%)", ylim=(0, 112))
    axes["mosaics"].legend(ncols=3, loc="upper left", frameon=False)

    rows = _rows("comparisons-windows")
    for (index, code), (kind, style) in product(
        enumerate(("L1", "L21", "L4", "L23")), (("mosaics", "-"), ("quarters", "--"))
    ):
        scores = [rows[f"{kind}, {code}, {window}"]["whole"] for window in WINDOWS]
        axes["windows"].plot(WINDOWS, scores, f"C{index}{style}", label=f"{code}, {kind}")
    axes["windows"].axvspan(25, 30, color="0.9", zorder=0)
    axes["windows"].set(
        title="Window size (the thesis's best in grey)", xlabel="pixels", ylabel="accuracy (%)"
    )
    axes["windows"].legend(ncols=2, fontsize=8, frameon=False)

    rows = dict(reversed(_rows("comparisons-photographs").items()))
    axes["photographs"].barh(list(rows), [row["LCE"] for row in rows.values()], color="C7")
    axes["photographs"].set(title="Unsupervised recipes on photographs", xlabel="LCE (lower is better)")
    axes["photographs"].tick_params(axis="y", labelsize=7)
    return figure


def plot_borders() -> Figure:
    """Detectors are solid and labelling recipes dashed, with a dot at the best F."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    for axes, kind, title in zip(figure.subplots(1, 2), DETECTORS, ("Mosaics", "Photographs"), strict=True):
        for name, row in _rows(f"boundary-comparisons-{kind}").items():
            style = "k-" if name == "default" else "--" if name.startswith("L") else "-"
            (line,) = axes.plot(*row["curve"], style, label=name)
            axes.plot(row["recall"], row["precision"], "o", color=line.get_color())
        axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    return figure


PLOTS = {"comparisons": plot_labelling, "comparisons-borders": plot_borders}
