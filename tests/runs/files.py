"""Inputs for runs, and ways to look at what they leave."""

import copy
import csv
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
import zarr
from PIL import Image

from tests.scenes import disc, grain
from torchtex.cli import main
from torchtex.files.results import Layout


def scene(rows=48, columns=48):
    return (255 * grain(disc(rows, columns))[0].clamp(0, 1)).byte().numpy()


def save(name, pixels=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene() if pixels is None else pixels).save(name, **options)
    return Path(name)


def ome_zarr(name, volume, spacing=(2.0, 0.5, 0.5)):
    group = zarr.open_group(name, mode="w", zarr_format=2)
    group.create_array("0", data=volume, chunks=(4, 32, 32))
    axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": spacing}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]


@contextmanager
def tiles_of(side, kind):
    with patch.object(kind, "layout", lambda _, header: Layout(header.sizes, side)):
        yield


def labels_of(model, pixels):
    return model(torch.from_numpy(pixels)[None, None] / 255)[0]


def other(model):
    """A model whose labels are 1 and 86."""
    changed = copy.deepcopy(model)
    changed.values += 1
    return changed


def run(command):
    return main(command.split())


def visible(folder):
    """Each file's bytes by its name within the folder, apart from the table's receipts."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.parent.name != ".torchtex"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def table(folder="out", name="areas.csv"):
    with Path(folder, name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
