"""The batch runner on folders and on a huge TIFF: rate, memory and seams. It needs Linux, for /proc."""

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


def segment(source: Path, work: Path, device: str, **environment: str) -> tuple[float, float, str]:
    options = "--model", work / "model", "--device", device, "-o", work / f"{source.stem} labels"
    return watched("-m", "torchtex", "segment", source, *options, **environment)


def folder_rows(work: Path, device: str, counts: list[int]) -> Iterator[Row]:
    model, sources = torchtex.load(work / "model").to(device), textures()
    images = [mosaic(sources, seed) for seed in range(100)]
    batches = (
        (torch.from_numpy(np.stack(images))[:, None] / 255).to(device).split(1 if device == "cpu" else 32)
    )
    model(batches[0])
    for count in counts:
        (folder := work / str(count)).mkdir()
        for index in range(count):
            if index < len(images):
                Image.fromarray(images[index]).save(folder / f"{index}.png")
            else:
                (folder / f"{index}.png").write_bytes((folder / f"{index % len(images)}.png").read_bytes())
        in_memory = len(images) / timed(lambda: [model(batch) for batch in batches])[1]
        seconds, peak, _ = segment(folder, work, device)
        written = torchtex.read_mask(work / f"{count} labels/0.png")
        if (written == model(batches[0])[0].cpu()).float().mean() < 0.999:
            raise AssertionError("the command and the model disagree")
        yield {
            "files of 512²": count,
            "seconds": seconds,
            "files a second": count / seconds,
            "tensors a second": in_memory,
            "% of that rate": 100 * count / seconds / in_memory,
            "peak GB": peak,
            "seconds when done already": segment(folder, work, device)[0],
        }


def huge_rows(work: Path, device: str, side: int) -> Iterator[Row]:
    sources, path, crop = textures(), work / "huge.tif", min(CROP, side)
    blocks = [mosaic(sources, seed) for seed in range(31)]  # a prime, so that rows differ
    tiles = (blocks[index % len(blocks)] for index in range((side // SIDE) ** 2))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype=np.uint8, tile=(SIDE, SIDE), compression="lzw")
    imported = watched("-c", "import torchtex.runs.run, time; time.sleep(0.3)")[1]
    seconds, peak, _ = segment(path, work, device)
    (result,) = (work / "huge labels").glob("huge.*")
    labels = torchtex.read_mask(result)[:crop, :crop]
    image = torch.from_numpy(tifffile.imread(path)[:crop, :crop]) / 255
    agree = labels == torchtex.load(work / "model").to(device)(image[None, None].to(device))[0].cpu()
    seams = [line + step for line in range(1024, crop, 1024) for step in (-1, 0)]
    yield {
        "TIFF": f"{side}²",
        "seconds": seconds,
        "GB above the import": peak - imported,
        "% as untiled": 100 * agree.double().mean().item(),
        "% as untiled on the seams": 100 * torch.cat([agree[seams], agree.T[seams]]).double().mean().item(),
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
    parser.add_argument(
        "--only", nargs="+", choices=["start", "folders", "huge"], default=["start", "folders", "huge"]
    )
    parser.add_argument("--files", nargs="+", type=int, default=[500, 5000])
    parser.add_argument("--side", type=int, default=HUGE_SIDE, help="of the TIFF, a multiple of 512")
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, device = Path(name), arguments.device
        torchtex.fit_samples(textures()[:, None] / 255).save(work / "model")
        parts = {
            "start": start_rows(work, device),
            "folders": folder_rows(work, device, arguments.files),
            "huge": huge_rows(work, device, arguments.side),
        }
        for part in arguments.only:
            record(f"runs-{part}-{device}", list(parts[part]), arguments.output)


if __name__ == "__main__":
    main()
