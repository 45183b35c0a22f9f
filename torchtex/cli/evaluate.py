"""Score label maps or boundary maps against their truth."""

import argparse
import io
import sys
from pathlib import Path
from typing import Any

from torchtex.cli.options import mask_value
from torchtex.files.atomic import MARK, check_replaceable, write_atomically

PLOT_SUFFIXES = (".pdf", ".png", ".svg")
KINDS = {
    "labels": "Accuracy, IoU and the confusion matrix of class labels.",
    "regions": "Covering, PRI, VOI, GCE, LCE and Hoover's rates, whatever the regions are called.",
    "boundaries": "Boundary precision and recall: ODS, OIS and AP by the BSDS protocol.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
    for kind, summary in KINDS.items():
        # An option that is not given is left to the default of `evaluate`.
        command = kinds.add_parser(
            kind, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        add = command.add_argument
        add("results", type=Path, metavar="RESULTS", help="a folder of results, or one file")
        add("truth", type=Path, metavar="TRUTH", help="a folder of truths with the same stems, or one file")
        cuts = "cut strengths and ucm2 at k / (N + 1) (default: 99)"
        add("--thresholds", type=int, metavar="N", help=argparse.SUPPRESS if kind == "labels" else cuts)
        add("--subset", action="store_true", help="score the files that pair, and pass over the others")
        add("--ignore", type=mask_value, metavar="VALUE", help="leave out the pixels with this truth")
        if kind == "labels":
            add("--window", type=int, metavar="N", help="side of a pixel's neighbourhood (default: 25)")
        elif kind == "regions":
            add("--overlap", type=float, help="overlap for Hoover's rates, above 0.5 (default: 0.8)")
            add("--connected", action="store_true", help="take each connected piece of a label as a region")
        else:
            add("--labels", action="store_true", help="the result images are label maps, not strengths")
            add("--truth-as", choices=["labels", "edges"], help="what truth images hold (default: labels)")
            add("--method", choices=["bsds", "hard", "soft"], help="how pixels are matched (default: bsds)")
            add("--tolerance", type=float, help="matching radius over the image's diagonal (default: 0.0075)")
            add("--no-thin", action="store_false", dest="thin", help="score the maps without thinning them")
        add("--json", action="store_true", help="print one JSON object in place of the table")
        add("--per-image", action="store_true", help="print each image's scores too")
        add("--plot", type=Path, metavar="FILE", help="save the curves or the matrix as PDF, PNG or SVG")
        add("--cache", type=Path, metavar="DIR", help="keep each image's counts here, to resume from")
        add("--jobs", type=int, metavar="N", help="images scored at once (default: one per core)")


def run(arguments: argparse.Namespace) -> None:
    from torchtex.evaluation.report import as_json, as_table
    from torchtex.evaluation.run import evaluate

    options = {name: value for name, value in vars(arguments).items() if name != "run"}
    render = as_json if options.pop("json", False) else as_table
    per_image, plot = options.pop("per_image", False), options.pop("plot", None)
    if arguments.kind == "labels":
        options.pop("thresholds", None)  # label maps have none
    if plot:
        _check_plot(plot, arguments.results, arguments.truth)
    evaluation = evaluate(**options, progress=sys.stderr.isatty())
    print(render(evaluation, per_image))
    if plot:
        _save_plot(plot, arguments.kind, evaluation.total)


def _check_plot(plot: Path, *inputs: Path) -> None:
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot must end in one of {', '.join(PLOT_SUFFIXES)}, got {plot}")
    for given in inputs:
        if plot.suffix.lower() == ".png" and plot.resolve().is_relative_to(given.resolve()):
            raise ValueError(f"--plot {plot} would replace or join the images in {given}; put it elsewhere")
    check_replaceable(plot)


def _save_plot(path: Path, kind: str, counts: Any) -> None:
    from torchtex.plots.scores import plot_confusion, plot_hoover, plot_precision_recall

    if kind == "labels":
        figure = plot_confusion(counts.confusion)
    else:
        figure = plot_hoover(counts) if kind == "regions" else plot_precision_recall(counts)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=150, metadata={"Creator": MARK})
    write_atomically(path, buffer.getvalue())
