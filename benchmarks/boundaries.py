"""The default detector's scores on BSDS `val`, in colour and made grey."""

import argparse
from pathlib import Path

import torchtex
from benchmarks.common import record
from torchtex.boundaries.regions import THRESHOLD
from torchtex.datasets import BSDS
from torchtex.features.descriptor import to_grey
from torchtex.metrics import score_boundaries, score_regions


def quality(arguments: argparse.Namespace) -> list[dict]:
    detector, rows = torchtex.load_boundaries().to(arguments.device), []
    for kind in "colour", "grey":
        lines, regions = [], []
        for image, truth in BSDS(arguments.bsds, "val"):
            batch = (image[None] if kind == "colour" else to_grey(image[None])).to(arguments.device)
            lines.append(score_boundaries(detector(batch)[0], truth.boundaries))
            regions.append(score_regions(torchtex.segment_by_boundaries(batch)[0], truth.segmentations))
        scores = sum(lines[1:], lines[0]).scores() | sum(regions[1:], regions[0]).scores()
        names = "ods", "ois", "ap", "threshold", "covering", "pri", "voi"
        rows.append({"images": kind, **{name: scores[name] for name in names}, "region threshold": THRESHOLD})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path, help="holds images/val and groundTruth/val")
    parser.add_argument("--device", default="cpu")
    record("boundaries-quality", quality(parser.parse_args()))


if __name__ == "__main__":
    main()
