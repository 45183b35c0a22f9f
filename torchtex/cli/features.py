"""Write a descriptor of each image: vectors (D, H, W) as float32, or codes (H, W) as integers."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtex.cli import report
from torchtex.cli.options import add_device, chosen_device
from torchtex.files.atomic import MARK, check_replaceable, write_atomically

if TYPE_CHECKING:
    import numpy as np
    import torch
    from torch import Tensor
    from torch.nn import Module

PCA_SAMPLES = 100_000
TWELVE_BITS = 1 / 16  # of a 16-bit file's range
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
    add("--components", type=int, metavar="N", help="keep N principal components, fitted on all the images")
    add("--grey", action="store_true", help="describe the luma of RGB images, rather than each channel")
    add("--format", choices=["npy", "tif"], help="default: tif for TIFF images, npy for the others")
    add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from torchtex.features.registry import make_descriptor

    device = chosen_device(arguments)
    settings, plan = dict(arguments.settings), _plan(arguments)
    if arguments.descriptor == "glcm" and "value_range" not in settings and _all_twelve_bits(plan):
        settings["value_range"] = 0, TWELVE_BITS
        print(f"no value is above 12 bits of 16, so the levels divide 0 to {TWELVE_BITS}")
    descriptor = make_descriptor({**settings, "name": arguments.descriptor}).to(device)
    bins = getattr(descriptor, "bins", None)
    if arguments.components is not None:
        if bins is not None:
            raise ValueError(f"--components needs vectors, but {arguments.descriptor} gives codes")
        descriptor = _with_pca(descriptor, list(plan), device, arguments)
    written = 0
    for path, features in _describe(descriptor, plan, device, arguments.grey, report):
        array = (
            features.cpu()
            .numpy()
            .astype(np.float32 if bins is None else np.min_scalar_type(bins - 1), copy=False)
        )
        write_atomically(plan[path], _encode(array, plan[path].suffix))
        written += 1
    return int(written < len(plan))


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
    for output in plan.values():
        check_replaceable(output)
    return plan


def _all_twelve_bits(paths: Collection[Path]) -> bool:
    from torchtex.files.pixels import decode

    found = False
    for path in paths:
        with suppress(ValueError, OSError):  # reported when the images are described
            pixels = decode(path).pixels
            if pixels.dtype.name != "uint16" or pixels.max() >= 4096:
                return False
            found = True
    return found


def _describe(
    descriptor: "Module",
    paths: Collection[Path],
    device: "torch.device",
    grey: bool,
    on_error: Callable[[Exception], Any],
) -> Iterator[tuple[Path, "Tensor"]]:
    """Each image's features. One bad image does not stop the others."""
    from tqdm import tqdm

    from torchtex.features.descriptor import to_grey
    from torchtex.files.images import read_image

    descriptor.requires_grad_(False)
    for path in tqdm(paths, unit="image", disable=not sys.stderr.isatty()):
        try:
            batch = read_image(path)[None].to(device)
            features = descriptor(to_grey(batch) if grey else batch)[0]
        except (ValueError, OSError) as error:
            on_error(error if str(path) in str(error) else ValueError(f"{path}: {error}"))
        else:
            yield path, features


def _with_pca(
    descriptor: "Module", paths: list[Path], device: "torch.device", arguments: argparse.Namespace
) -> "Module":
    """The descriptor, followed by one PCA for all the images, so that their features compare."""
    import torch

    from torchtex.textons.pca import PCA

    generator, samples = torch.Generator().manual_seed(0), []
    errors: list[Exception] = []  # reported when the images are written
    for path, features in _describe(descriptor, paths, device, arguments.grey, errors.append):
        chosen = torch.randint(features[0].numel(), (PCA_SAMPLES // len(paths) + 1,), generator=generator)
        samples.append(features.flatten(1)[:, chosen.to(device)].T)
        if samples[-1].shape[1] != samples[0].shape[1]:
            raise ValueError(f"--components needs images with as many channels, unlike {path}; try --grey")
    if not samples:
        raise errors[0]
    points = torch.cat(samples)
    pca = PCA(arguments.components, points.shape[1]).fit(points[points.isfinite().all(1)])
    return torch.nn.Sequential(descriptor, pca)


def _encode(features: "np.ndarray", suffix: str) -> bytes:
    import numpy as np
    import tifffile

    buffer = io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, features)
        buffer.write(MARK.encode())  # the format has no place for it, but readers stop at the array's end
    else:  # as the bands of one page, which `read_image` and GIS programs take
        bands = "separate" if features.ndim == 3 and len(features) > 1 else None
        tifffile.imwrite(buffer, features, photometric="minisblack", planarconfig=bands, software=MARK)
    return buffer.getvalue()
