"""Segment a mosaic of brick, grass and gravel, and save a picture of the result."""

import argparse
import time
from pathlib import Path

from torchtex.cli.options import add_device, chosen_device

TEXTURES = "brick", "grass", "gravel"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("-o", "--output", type=Path, default=Path("torchtex-demo"), metavar="DIR")


def run(arguments: argparse.Namespace) -> None:
    import skimage.data
    import torch

    from torchtex.datasets.maker import make_mosaic
    from torchtex.files.atomic import check_replaceable
    from torchtex.files.results import write_png
    from torchtex.fitting import fit_samples
    from torchtex.metrics.labels import accuracy
    from torchtex.plots.segmentation import plot_segmentation, rendered

    device, picture = chosen_device(arguments), arguments.output / "demo.png"
    check_replaceable(picture)
    photographs = [
        torch.from_numpy(getattr(skimage.data, name)())[None].to(device) / 255 for name in TEXTURES
    ]
    image, truth, samples = make_mosaic(photographs, size=384, sample_size=192, equalise=True)

    print("Warming up. The first run compiles kernels, which can take half a minute.", flush=True)
    fit_samples(samples)(image[None])
    start = time.perf_counter()
    model = fit_samples(samples)
    fitted = time.perf_counter()
    labels = model(image[None])[0].cpu()
    done = time.perf_counter()

    write_png(picture, rendered(plot_segmentation(image, labels, dict(zip(TEXTURES, samples, strict=True)))))
    print(f"accuracy {accuracy(labels, truth.cpu()):.1%} on a {len(truth)} x {len(truth)} mosaic")
    print(f"fit {fitted - start:.2f} s, segment {1000 * (done - fitted):.0f} ms, on {device}")
    print(f"saved {picture}")
