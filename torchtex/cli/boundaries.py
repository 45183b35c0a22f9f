"""Write a map of boundary strengths for each image."""

import argparse
from pathlib import Path

from torchtex.cli import report
from torchtex.cli.options import add_device, chosen_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--recipe", default="default", metavar="NAME", help="a shipped detector")
    source.add_argument("--model", type=Path, help="a detector that `fit_boundaries` made")
    parser.add_argument(
        "--overlays", type=Path, metavar="DIR", help="also draw the boundaries on each image, in this folder"
    )
    add_device(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np
    from tqdm import tqdm

    from torchtex.boundaries.loading import load_boundaries
    from torchtex.boundaries.overlay import overlay_boundaries
    from torchtex.boundaries.recipes import find_recipe
    from torchtex.files.images import read_image
    from torchtex.files.labels import write_png

    find_recipe(arguments.recipe)
    device = chosen_device(arguments)
    detector = load_boundaries(arguments.model or arguments.recipe).to(device)
    outputs = _plan(arguments.inputs, arguments.output, arguments.overlays)
    written = 0
    for path, (output, *overlay) in tqdm(outputs.items(), unit="image", disable=None, leave=False):
        try:
            image = read_image(path).to(device)
            strength = detector(image[None])[0]
        except (ValueError, OSError) as error:
            report(error if str(path) in str(error) else ValueError(f"{path}: {error}"))
            continue
        write_png(output, (255 * strength).round().numpy(force=True).astype(np.uint8))
        if overlay:
            picture = overlay_boundaries(image, strength).movedim(0, -1)
            write_png(overlay[0], (255 * picture).round().numpy(force=True).astype(np.uint8))
        written += 1
    if written:
        print(f"wrote {written} of {len(outputs)} boundary maps to {arguments.output}")
    return int(written < len(outputs))


def _plan(inputs: list[Path], output: Path, overlays: Path | None) -> dict[Path, list[Path]]:
    """Each image's map, and its overlay if there is one. Neither folder's earlier results are inputs."""
    from torchtex.files.atomic import check_replaceable
    from torchtex.files.folders import plan_outputs

    if overlays:
        outer, inner = sorted([output.resolve(), overlays.resolve()])
        if inner.is_relative_to(outer):
            raise ValueError(f"--overlays {overlays} and --output {output} must lie outside each other")
    plans = [plan_outputs(inputs, folder, ".png") for folder in (output, overlays) if folder]
    planned = {path: [plan[path] for plan in plans] for path in plans[0] if path in plans[-1]}
    for paths in planned.values():
        for path in paths:
            check_replaceable(path)
    return planned
