"""Write a label map for each image."""

import argparse
from pathlib import Path

from torchtex.cli import report
from torchtex.cli.options import add_device, chosen_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    parser.add_argument("--model", type=Path, required=True, help="a file that `torchtex fit` saved")
    add_device(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from torchtex.files.folders import plan_outputs
    from torchtex.files.images import read_image
    from torchtex.files.labels import check_replaceable, unlabelled_value, write_labels
    from torchtex.segmenter import load

    device = chosen_device(arguments)
    model = load(arguments.model).to(device)
    unlabelled = unlabelled_value(model.values.tolist(), model.colour_masks)
    outputs = plan_outputs(arguments.inputs, arguments.output, ".png")
    for output in outputs.values():
        check_replaceable(output)
    written = 0
    for path, output in tqdm(outputs.items(), unit="image", disable=None, leave=False):
        try:
            labels = model(read_image(path)[None].to(device))[0]
        except (ValueError, OSError) as error:
            report(error if str(path) in str(error) else ValueError(f"{path}: {error}"))
            continue
        write_labels(output, labels, unlabelled)
        written += 1
    if written:
        print(
            f"wrote {written} of {len(outputs)} label maps to {arguments.output}; {unlabelled} means unlabelled"
        )
    return int(written < len(outputs))
