"""Files, data sets and plots."""

from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch
from PIL import Image
from scipy.io import savemat

import torchtex
from benchmarks.speed import calls, inputs
from benchmarks.speed.inputs import array
from benchmarks.speed.table import ONE_SIZE, Case, Contest, Peer, Size, operator
from torchtex import datasets, metrics, runs

FILES = 8  # in each folder
JOBS = ("Cluster", "Boundaries", "Features", "Measure")


def write(path: Path, pixels: torch.Tensor) -> Path:
    """`(H, W)` labels, or a `(C, H, W)` image in [0, 1], in 8 bits."""
    path.parent.mkdir(parents=True, exist_ok=True)
    values = pixels if pixels.ndim == 2 else (255 * pixels).round().movedim(0, 2).squeeze(2)
    Image.fromarray(array(values.byte())).save(path, compress_level=1)
    return path


@cache
def folders(size: Size) -> Path:
    """Holds `images` of mosaics, their `truth`, `labels` and `strengths`, five `samples` and a `model`."""
    root, at = inputs.scratch(), Case(size, FILES)
    contents = {
        "images": inputs.mosaic(at, 5),
        "truth": inputs.truth(at, 5),
        "labels": inputs.labels(at, 5),
        "strengths": torchtex.suppress_non_maxima(inputs.strengths(at))[:, None],
        "samples": inputs.samples(at, 5),
    }
    for folder, pictures in contents.items():
        for index, pixels in enumerate(pictures):
            write(root / folder / f"{index}.png", pixels)
    inputs.model(5).save(root / "model")
    return root


@operator("read_image", wraps="its decoders")
def read_image(at: Case) -> Contest:
    path = write(inputs.scratch() / "image.png", inputs.colour(at)[0])
    peer = Peer(
        lambda: np.multiply(cv2.imread(path, cv2.IMREAD_COLOR_RGB), np.float32(1 / 255)).transpose(2, 0, 1)
    )
    return Contest(partial(torchtex.read_image, path), {"OpenCV": peer})


@operator("read_mask", wraps="its decoders")
def read_mask(at: Case) -> Contest:
    path = write(inputs.scratch() / "mask.png", inputs.truth(at, 5)[0])
    peer = Peer(lambda: cv2.imread(path, cv2.IMREAD_UNCHANGED).astype(np.int64))
    return Contest(partial(torchtex.read_mask, path), {"OpenCV": peer})


for name in "read_volume", "read_volume_mask", "read_spacing":

    @operator(name, sizes=ONE_SIZE, wraps="its decoders")
    def read_stack(at: Case, name: str = name) -> Contest:
        """Eight slices, as ImageJ saves them."""
        path, slices = inputs.scratch() / "stack.tif", array(inputs.truth(Case(at.size, FILES), 5).byte())
        tifffile.imwrite(path, slices, imagej=True, metadata={"axes": "ZYX", "spacing": 2, "unit": "um"})
        return Contest(partial(getattr(torchtex, name), path))


@operator("evaluate", sizes=ONE_SIZE, vary={"kind": ("regions", "boundaries")})
def evaluate(at: Case, kind: str = "labels") -> Contest:
    root = folders(at.size)
    results = root / ("strengths" if kind == "boundaries" else "labels")
    return Contest(partial(torchtex.evaluate, kind, results, root / "truth"))


@operator("process_files", "Segment", *JOBS, sizes=ONE_SIZE, vary={"job": JOBS})
def process_files(at: Case, job: str = "Segment") -> Contest:
    root = folders(at.size)
    arguments = {"Segment": root / "model", "Cluster": 5, "Boundaries": "default", "Features": "ring-wedge"}
    argument = arguments.get(job)
    run = partial(runs.process_files, device=at.device, progress=False)
    return Contest(partial(calls.saved_afresh, run, getattr(runs, job)(argument), root / "images"))


@operator("ImageMaskFolder", sizes=ONE_SIZE)
def image_mask_folder(at: Case) -> Contest:
    root = folders(at.size)
    return Contest(partial(calls.listed, datasets.ImageMaskFolder, root / "images", root / "truth"))


@operator("BSDS", sizes=ONE_SIZE)
def bsds(at: Case) -> Contest:
    """One photograph with five truths."""
    root, truth = inputs.scratch(), inputs.truth(at, 5)[0]
    write(root / "images/test/0.jpg", inputs.colour(at)[0])
    layers = {
        "Segmentation": array(truth).astype(np.uint16),
        "Boundaries": array(metrics.label_boundaries(truth)),
    }
    (root / "groundTruth/test").mkdir(parents=True)
    savemat(root / "groundTruth/test/0.mat", {"groundTruth": np.array([[layers] * 5])}, do_compression=True)
    return Contest(partial(calls.listed, datasets.BSDS, root))


@operator("make_layout", sizes=ONE_SIZE)
def make_layout(at: Case) -> Contest:
    return Contest(partial(datasets.make_layout, "irregular", 5, at.size))


for name, arguments in ("make_mosaic", ()), ("make_mosaics", (4,)), ("quarter_mosaics", ()):

    @operator(name, sizes=ONE_SIZE)
    def maker(at: Case, name: str = name, arguments: tuple = arguments) -> Contest:
        return Contest(partial(getattr(datasets, name), inputs.textures(5), *arguments))


@operator("save_mosaics", sizes=ONE_SIZE)
def save_mosaics(at: Case) -> Contest:
    return Contest(
        partial(calls.saved_afresh, datasets.save_mosaics, [datasets.make_mosaic(inputs.textures(3))])
    )


@operator("MosaicFolder", sizes=ONE_SIZE)
def mosaic_folder(at: Case) -> Contest:
    datasets.save_mosaics([datasets.make_mosaic(inputs.textures(3))], root := inputs.scratch())
    return Contest(partial(calls.listed, datasets.MosaicFolder, root))


@operator("plot_bank", sizes=ONE_SIZE)
def plot_bank(at: Case) -> Contest:
    return Contest(partial(torchtex.plot_bank, torchtex.ring_wedge_kernels()))


@operator("plot_responses", sizes=ONE_SIZE)
def plot_responses(at: Case) -> Contest:
    return Contest(partial(torchtex.plot_responses, inputs.features(at)[0]))


@operator("plot_segmentation", sizes=ONE_SIZE)
def plot_segmentation(at: Case) -> Contest:
    return Contest(partial(torchtex.plot_segmentation, inputs.mosaic(at, 5)[0], inputs.truth(at, 5)[0]))
