"""Whole jobs on an H100 or H200 with 16 cores, each beside its target. Rows are saved as they come."""

import argparse
import operator
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import torch
from PIL import Image

import torchtex
from benchmarks.common import RESULTS, record, save, take_turns, timed
from benchmarks.speed import calls, inputs
from benchmarks.speed.cases import OPERATORS
from benchmarks.speed.table import Case

CLASSES = 5
BANKS = ("RingWedge", "SortedRingWedge", "Berkeley", "Gabor", "EvenGabor", "MR8", "Laws")
WARM_UPS = 4  # enough to compile the kernels and capture a graph
FEW_FILES = 16  # a run on these takes the time of starting up


class Setting(NamedTuple):
    """`trial` shrinks the work and times it once, to show that it runs."""

    device: str
    trial: bool = False

    def case(self, batch: int, size: tuple[int, int] = (512, 512)) -> Case:
        return Case((64, 64), min(batch, 2), self.device) if self.trial else Case(size, batch, self.device)

    def ms(self, work: Callable[[], Any], warm_ups: int = WARM_UPS) -> float:
        if self.trial:
            return 1000 * timed(work)[1]
        for _ in range(warm_ups):
            work()
        return 1000 * median(take_turns({"": work}, 0.3)[""])


def labelling(on: Setting, count: int) -> float:
    return on.ms(partial(inputs.model(CLASSES, "default", on.device), inputs.mosaic(on.case(count), CLASSES)))


def fitting(on: Setting) -> float:
    images, masks = list(inputs.mosaic(on.case(4), CLASSES)), list(inputs.truth(on.case(4), CLASSES))
    return on.ms(partial(torchtex.fit, images, masks), 1)


def clustering(on: Setting) -> float:
    batch = inputs.mosaic(on.case(16), CLASSES)
    torchtex.cluster(batch[:1].cpu(), CLASSES)  # compiles
    on_cpu = timed(partial(torchtex.cluster, batch.cpu(), CLASSES))[1]
    return 1000 * on_cpu / on.ms(partial(torchtex.cluster, batch, CLASSES), 1)


def boundaries(on: Setting) -> float:
    return on.ms(partial(torchtex.detect_boundaries, inputs.colour(on.case(1, (321, 481)))))


def training(on: Setting) -> float:
    layer, batch = torchtex.TextonHistogram().to(on.device), inputs.grey(on.case(32, (224, 224)))
    slope = torch.rand_like(layer(batch))
    return on.ms(partial(calls.gradient, partial(layer, batch), list(layer.parameters()), slope))


@cache
def speed_up(on: Setting, name: str, count: int, autocast: bool) -> float:
    """Over the fastest peer that runs on a GPU, under the same autocast."""
    contest = OPERATORS[name].build(on.case(count))
    # SciPy's direct correlation, through CuPy, takes seconds.
    peers = [peer.work for title, peer in contest.peers.items() if peer.on_gpu and "CuPy" not in title]
    with torch.autocast(on.device, enabled=autocast):
        return min(on.ms(work, 1) for work in peers) / on.ms(contest.ours)


def speed_ups(on: Setting, summary: Callable[[list[float]], float], autocast: bool) -> float:
    names = BANKS if autocast else (*BANKS, "GaussianMixture")
    return summary([speed_up(on, name, count, autocast) for name in names for count in (1, 16)])


def least_speed_up(on: Setting, name: str) -> float:
    return min(speed_up(on, name, count, False) for count in (1, 16))


def files_a_second(on: Setting, recipe: str) -> float:
    work, count = inputs.scratch(), FEW_FILES + (2 if on.trial else 4000)
    inputs.model(CLASSES, recipe).save(work / "model")
    pictures = inputs.array((255 * inputs.mosaic(on.case(FEW_FILES), CLASSES)[:, 0]).round().byte())
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(work / f"{index}.png")
    encoded = [path.read_bytes() for path in work.glob("*.png")]

    def seconds(name: str, files: int) -> float:
        (work / name).mkdir()
        for index in range(files):
            (work / name / f"{index}.png").write_bytes(encoded[index % len(encoded)])
        options = "--model", "model", "--device", on.device, "-o", f"{name}-labels"
        command = [sys.executable, "-m", "torchtex", "segment", name, *options]
        return timed(partial(subprocess.run, command, cwd=work, check=True, capture_output=True))[1]

    start_up = min(seconds("first", FEW_FILES), seconds("second", FEW_FILES))  # the first may compile
    return (count - FEW_FILES) / (seconds("many", count) - start_up)


def deep_images_a_second(on: Setting) -> float:
    model = torchtex.fit_samples(inputs.samples(on.case(1), CLASSES), recipe="deep")
    batch = inputs.mosaic(on.case(32), CLASSES)
    return 1000 * len(batch) / on.ms(partial(model, batch), 1)


class Job(NamedTuple):
    title: str
    unit: str
    target: float
    measure: Callable[[Setting], float]

    @property
    def bound(self) -> str:
        return f"{'at most' if self.unit == 'ms' else 'at least'} {self.target:g}"


JOBS = [
    Job("Default labels, 64 x 512², 5 classes", "ms", 16, partial(labelling, count=64)),
    Job("Default labels, one image", "ms", 3, partial(labelling, count=1)),
    Job("`fit`, four 512² masks", "ms", 700, fitting),
    Job("`detect_boundaries`, one photograph", "ms", 5, boundaries),
    Job("`TextonHistogram`, forward and backward, 32 x 224²", "ms", 5, training),
    *[
        Job(f"`{name}`, the worse of 1 and 16 x 512²", "x the peer", 1, partial(least_speed_up, name=name))
        for name in (*BANKS, "GaussianMixture")
    ],
    Job(
        "Those, geometric mean", "x the peer", 1.5, partial(speed_ups, summary=geometric_mean, autocast=False)
    ),
    Job(
        "The banks under autocast", "x the peer", 2, partial(speed_ups, summary=geometric_mean, autocast=True)
    ),
    Job("`segment`, 4,000 files of 512²", "a second", 1000, partial(files_a_second, recipe="default")),
    Job(
        "`segment`, `haddad-brodatz-L4`", "a second", 500, partial(files_a_second, recipe="haddad-brodatz-L4")
    ),
    Job("`cluster`, 16 x 512²", "x the CPU", 5, clustering),
    Job("`deep` labels, 32 x 512²", "a second", 300, deep_images_a_second),
]


def measured(job: Job, on: Setting) -> dict[str, Any]:
    try:
        value = job.measure(on)
        outcome = "met" if (operator.le if job.unit == "ms" else operator.ge)(value, job.target) else "missed"
    except Exception as error:  # time on a GPU is too scarce to lose the other rows
        value, outcome = None, f"failed: {type(error).__name__}: {error}".partition("\n")[0]
    return {"work": job.title, "unit": job.unit, "target": job.bound, "measured": value, "outcome": outcome}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="of a job's title")
    parser.add_argument("--trial", action="store_true", help="on tiny inputs, to see that the jobs run")
    parser.add_argument("--output", type=Path, default=RESULTS, metavar="DIR")
    arguments = parser.parse_args(argv)
    name, rows = f"jobs-{arguments.device}{'-trial' * arguments.trial}", []
    for job in JOBS:
        if any(word in job.title for word in arguments.only):
            rows.append(measured(job, Setting(arguments.device, arguments.trial)))
            save(name, rows, arguments.output)
    record(name, rows, arguments.output)
    return any(row["measured"] is None for row in rows)


if __name__ == "__main__":
    sys.exit(main())
