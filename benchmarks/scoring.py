"""Scores against the official BSDS files, and against pyEdgeEval's scores and time.

DATA holds `bsds-fixture/`, the Berkeley benchmark's five test images with its scores.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from benchmarks.common import record
from torchtex import evaluate, read_image
from torchtex.files.matlab import read_bsds_truth
from torchtex.metrics import f_measure, score_boundaries

OFFICIAL = {"png": "test_2", "ucm2": "test_1", "segs": "test_4"}
# Each score's file and column in the official output.
COLUMNS = {
    "boundaries": {"ods": ("bdry", 3), "ois": ("bdry", 6), "ap": ("bdry", 7)},
    "regions": {
        "covering": ("cover", 1),
        "covering_ois": ("cover", 2),
        "covering_best": ("cover", 3),
        "pri": ("RI_VOI", 1),
        "pri_ois": ("RI_VOI", 2),
        "voi": ("RI_VOI", 4),
        "voi_ois": ("RI_VOI", 5),
    },
}
# A blurred map stands for a network's output: thinning moves its lines at every threshold.
RACED = [("8068", 0), ("2018", 0), ("3063", 2)]


def agreement(fixture: Path, arguments: argparse.Namespace) -> list[dict]:
    rows = []
    for kind, columns in COLUMNS.items():
        for results, folder in OFFICIAL.items():
            if (kind, results) == ("regions", "png"):
                continue
            scores = evaluate(kind, fixture / results, fixture / "groundTruth", thresholds=5).scores()
            for name, (file, column) in columns.items():
                official = np.loadtxt(fixture / folder / f"eval_{file}.txt")[column]
                row = {"results": results, "score": name, "torchtex": scores[name], "official": official}
                rows.append(row | {"difference": abs(scores[name] - official)})
    return rows


def boundaries(fixture: Path, arguments: argparse.Namespace) -> list[dict]:
    """Processor seconds on one thread each, at 99 thresholds."""
    from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts as peer

    torch.set_num_threads(1)
    saved = json.loads(arguments.resume.read_text()) if arguments.resume and arguments.resume.exists() else {}
    rows = []
    for stem, blur in RACED:
        strength = ndimage.gaussian_filter(read_image(fixture / f"png/{stem}.png")[0].double().numpy(), blur)
        truth = read_bsds_truth(fixture / f"groundTruth/{stem}.mat").boundaries
        steps = saved.setdefault(f"{stem} {blur}", [])
        for k in range(len(steps) + 1, 100):
            counts, seconds = processor_time(peer, np.array([k / 100]), strength, truth.numpy())
            steps.append([*(float(count[0]) for count in counts[:4]), seconds])
            if arguments.resume:
                arguments.resume.write_text(json.dumps(saved))
        found, true, right, detected, seconds = np.array(steps).T
        runs = [processor_time(score_boundaries, torch.from_numpy(strength), truth) for _ in range(5)]
        ours, f = np.median([run[1] for run in runs]), runs[0][0].curves()["f"]
        peer_f = f_measure(right / np.maximum(detected, 1), found / true)
        rows.append(
            {
                "image": stem + " blurred" * bool(blur),
                "torchtex s": ours,
                "pyEdgeEval s": seconds.sum(),
                "ratio": seconds.sum() / ours,
                "largest difference in F": np.abs(f - peer_f).max(),
            }
        )
    return rows


def processor_time(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, boundaries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "--resume", type=Path, help="a file that keeps pyEdgeEval's progress: it takes minutes"
    )
    arguments = parser.parse_args()
    record(f"scoring-{arguments.part}", parts[arguments.part](arguments.data / "bsds-fixture", arguments))
