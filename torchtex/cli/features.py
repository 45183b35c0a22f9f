"""Write a descriptor of each image: vectors (D, H, W) as float32, or codes (H, W) as integers."""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtex.cli import report
from torchtex.cli.options import add_device, chosen_device

if TYPE_CHECKING:
    import numpy as np
    import torch

# Spelt out so that --help need not import PyTorch; a test holds it to the registry.
NAMES = (
    "ring-wedge, sorted-ring-wedge, gabor, even-gabor, mr8, berkeley, laws, lbp, glcm, patches, cielab, "
    "blobworld, gradients, lindeberg-scale, polarity-scale, joined"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    add("--descriptor", required=True, metavar="NAME", help=f"one of {NAMES}; or several, as cielab+gabor")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="mirrors the input's folders")
    add(
        "--set",
        action="append",
        default=[],
        type=_setting,
        dest="settings",
        metavar="NAME=VALUE",
        help="an argument of the descriptor, such as window=9 or angles=[0,90]; may be repeated",
    )
    add("--grey", action="store_true", help="describe the luma of RGB images, rather than each channel")
    add("--format", choices=["npy", "tif"], help="default: tif for TIFF images, npy for the others")
    add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    import torch
    from tqdm import tqdm

    from torchtex.features.registry import make_descriptor
    from torchtex.files.atomic import write_atomically

    device = chosen_device(arguments)
    descriptor = make_descriptor({**dict(arguments.settings), "name": arguments.descriptor}).to(device)
    failed = False
    for path, output in tqdm(_plan(arguments).items(), unit="image", disable=not sys.stderr.isatty()):
        try:
            with torch.inference_mode():
                features = _describe(path, descriptor, device, arguments.grey)
        except (ValueError, OSError) as error:  # one bad image does not stop the others
            report(error)
            failed = True
            continue
        write_atomically(output, _encode(features, output.suffix))
    return int(failed)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, got {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:  # a bare word, as in method=uniform
        return name, value


def _plan(arguments: argparse.Namespace) -> dict[Path, Path]:
    from torchtex.files.folders import plan_outputs

    plan = plan_outputs(arguments.inputs, arguments.output, f".{arguments.format or 'npy'}")
    tiffs = [path for path in plan if path.suffix.lower() in (".tif", ".tiff")]
    if tiffs and not arguments.format:
        as_tiff = plan_outputs(arguments.inputs, arguments.output, ".tif")
        plan.update((path, as_tiff[path]) for path in tiffs)
    return plan


def _describe(path: Path, descriptor: "torch.nn.Module", device: "torch.device", grey: bool) -> "np.ndarray":
    import numpy as np

    from torchtex.features.descriptor import to_grey
    from torchtex.files.images import read_image

    batch = read_image(path)[None].to(device)
    try:
        features = descriptor(to_grey(batch) if grey else batch)[0].cpu().numpy()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    bins = getattr(descriptor, "bins", None)
    return features if bins is None else features.astype(np.min_scalar_type(bins - 1))


def _encode(features: "np.ndarray", suffix: str) -> bytes:
    import numpy as np
    import tifffile

    buffer = io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, features)
    else:  # as the bands of one page, which `read_image` and GIS programs take
        bands = "separate" if features.ndim == 3 and len(features) > 1 else None
        tifffile.imwrite(buffer, features, photometric="minisblack", planarconfig=bands)
    return buffer.getvalue()
