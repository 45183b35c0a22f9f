"""The batch runner on folders, a huge TIFF and a volume: rate, memory and seams. It needs Linux."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import tifffile
import torch
from PIL import Image

import torchtex
from benchmarks.common import RESULTS, record, timed

SIDE, HUGE_SIDE, CROP = 512, 16_384, 4096
VOLUME_SIDE, VOLUME_CROP = 1024, (192, 640, 640)
RECIPES = "default", "haddad-brodatz-L4"  # the second is cut on the CPU
Row = dict[str, Any]


def textures() -> torch.Tensor:
    brick, grass, gravel = (
        torch.from_numpy(f()) for f in (skimage.data.brick, skimage.data.grass, skimage.data.gravel)
    )
    return torch.stack([brick, grass, gravel, brick.T, (grass.float().square() / 255).byte()])


def mosaic(sources: torch.Tensor, seed: int) -> np.ndarray:
    truth = torchtex.datasets.make_layout("irregular", len(sources), SIDE, seed=seed)
    return sources.roll((37 * seed, 101 * seed), (1, 2)).gather(0, truth[None])[0].numpy()


def tree_memory(pid: int) -> float:
    """The proportional set size of a process and its children, in GB, so that shared pages count once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own * 1024 / 1e9 + sum(tree_memory(int(child)) for child in children)


def watched(*arguments: object, **environment: str) -> tuple[float, float, str]:
    """The seconds, peak GB and output of a new Python process."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0.0
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, env=os.environ | environment
        )
        while process.poll() is None:
            peak = max(peak, tree_memory(process.pid))
            time.sleep(min(0.2, (time.perf_counter() - start) / 50))
        if process.returncode:
            raise RuntimeError(f"{arguments} failed")
        output.seek(0)
        return time.perf_counter() - start, peak, output.read()


def segment(
    source: Path, work: Path, device: str, model: str = "default", **environment: str
) -> tuple[float, float, str]:
    options = "--model", work / model, "--device", device, "-o", work / f"{source.stem} by {model}"
    return watched("-m", "torchtex", "segment", source, *options, **environment)


def folder_rows(work: Path, device: str, counts: list[int]) -> Iterator[Row]:
    sources = textures()
    images = [mosaic(sources, seed) for seed in range(64)]
    for count in 1, 2, *counts:
        (folder := work / str(count)).mkdir()
        for index in range(count):
            if index < len(images):
                Image.fromarray(images[index]).save(folder / f"{index}.png")
            else:
                (folder / f"{index}.png").write_bytes((folder / f"{index % len(images)}.png").read_bytes())
    batches = (
        (torch.from_numpy(np.stack(images))[:, None] / 255).to(device).split(1 if device == "cpu" else 32)
    )
    for recipe in RECIPES:
        model = torchtex.load(work / recipe).to(device)
        model(batches[0])
        in_memory = len(images) / timed(lambda model=model: [model(batch) for batch in batches])[1]
        segment(work / "2", work, device, recipe)  # which fills the caches of kernels
        start_up = segment(work / "1", work, device, recipe)[0]
        for count in counts:
            seconds, peak, _ = segment(work / str(count), work, device, recipe)
            written = torchtex.read_mask(work / f"{count} by {recipe}/0.png")
            if (written == model(batches[0])[0].cpu()).float().mean() < 0.999:
                raise AssertionError("the command and the model disagree")
            yield {
                "recipe": recipe,
                "files of 512²": count,
                "seconds": seconds,
                "start-up": start_up,
                "files a second after it": (count - 1) / (seconds - start_up),
                "tensors a second": in_memory,
                "peak GB": peak,
                "seconds when done already": segment(work / str(count), work, device, recipe)[0],
            }


def imported_memory() -> float:
    return watched("-c", "import torchtex.runs.run, time; time.sleep(0.3)")[1]


def huge_rows(work: Path, device: str, side: int) -> Iterator[Row]:
    sources, path, crop = textures(), work / "huge.tif", min(CROP, side)
    blocks = [mosaic(sources, seed) for seed in range(31)]  # a prime, so that rows differ
    tiles = (blocks[index % len(blocks)] for index in range((side // SIDE) ** 2))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype=np.uint8, tile=(SIDE, SIDE), compression="lzw")
    seconds, peak, _ = segment(path, work, device)
    (result,) = (work / "huge by default").glob("huge.*")
    labels = torchtex.read_mask(result)[:crop, :crop]
    image = torch.from_numpy(tifffile.imread(path)[:crop, :crop]) / 255
    agree = labels == torchtex.load(work / "default").to(device)(image[None, None].to(device))[0].cpu()
    seams = [line + step for line in range(1024, crop, 1024) for step in (-1, 0)]
    yield {
        "TIFF": f"{side}²",
        "seconds": seconds,
        "GB above the import": peak - imported_memory(),
        "% as untiled": 100 * agree.double().mean().item(),
        "% as untiled on the seams": 100 * torch.cat([agree[seams], agree.T[seams]]).double().mean().item(),
    }


def grainy_slab(first: int, shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Slices of a volume with two winding phases, one rougher and a little brighter; and the phases."""
    z, y, x = np.ogrid[first : first + shape[0], : shape[1], : shape[2]]
    phases = np.sin(z / 13, dtype="f") + np.sin(y / 17, dtype="f") + np.sin(x / 19, dtype="f") > 0.3
    noise = np.random.default_rng(first).standard_normal(shape, np.float32)
    return np.where(phases, 125 + 30 * noise, 115 + 18 * noise).clip(0, 255).astype(np.uint8), phases


def volume_rows(work: Path, device: str, side: int) -> Iterator[Row]:
    example, phases = grainy_slab(side, (48, 128, 128))
    slices = np.where((np.arange(48) % 16 == 8)[:, None, None], phases, -1)
    model = torchtex.fit([example[None]], [slices], spacing=(1, 1, 1))
    model.save(work / "solid")
    pages = (page for first in range(0, side, 16) for page in grainy_slab(first, (16, side, side))[0])
    path, about = work / "volume.tif", {"axes": "ZYX"}
    tifffile.imwrite(path, pages, shape=(side,) * 3, dtype=np.uint8, imagej=True, metadata=about)
    seconds, peak, _ = segment(path, work, device, "solid")
    crop = tuple(map(slice, VOLUME_CROP))
    labels = tifffile.imread(work / "volume by solid/volume.tif", key=range(min(VOLUME_CROP[0], side)))[crop]
    untiled = model.to(device)(torch.tensor(tifffile.memmap(path)[crop])[None, None].to(device))[0]
    yield {
        "voxels": f"{side}³",
        "seconds": seconds,
        "GB above the import": peak - imported_memory(),
        "% as untiled": 100 * float((untiled.cpu().numpy() == labels).mean()),
    }


def start_rows(work: Path, device: str) -> Iterator[Row]:
    """A fresh cache of kernels, then a second image."""
    yield {
        "command": "torchtex --help",
        "seconds": watched("-m", "torchtex", "--help")[0],
        "kernels compiled": 0,
    }
    caches = {"NUMBA_CACHE_DIR": str(work / "cache"), "TRITON_CACHE_DIR": str(work / "cache")}
    for turn in "first", "second":
        Image.fromarray(mosaic(textures(), len(turn))).save(path := work / f"{turn}.png")
        before = {file for suffix in ("nbc", "cubin") for file in work.rglob(f"*.{suffix}")}
        seconds = segment(path, work, device, **caches)[0]
        compiled = {file for suffix in ("nbc", "cubin") for file in work.rglob(f"*.{suffix}")} - before
        yield {
            "command": f"torchtex segment, {turn} run",
            "seconds": seconds,
            "kernels compiled": len(compiled),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    names = ["start", "folders", "huge", "volume"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--files", nargs="+", type=int, default=[500], help="counts of 3 or more")
    parser.add_argument("--volume-side", type=int, default=VOLUME_SIDE, help="a multiple of 16")
    parser.add_argument("--side", type=int, default=HUGE_SIDE, help="of the TIFF, a multiple of 512")
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, device = Path(name), arguments.device
        for recipe in RECIPES:
            torchtex.fit_samples(textures()[:, None] / 255, recipe=recipe).save(work / recipe)
        parts = {
            "start": start_rows(work, device),
            "folders": folder_rows(work, device, arguments.files),
            "huge": huge_rows(work, device, arguments.side),
            "volume": volume_rows(work, device, arguments.volume_side),
        }
        for part in arguments.only:
            record(f"runs-{part}-{device}", list(parts[part]), arguments.output)


if __name__ == "__main__":
    main()
