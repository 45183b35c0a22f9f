"""How many workers a run gets."""

import math
import pickle
from collections.abc import Sequence

import torch

from torchtex.files.raster import lengths
from torchtex.runs import machine, ranks
from torchtex.runs.job import Job, Task
from torchtex.runs.workers import forks, may_start_processes

MOST_WORKERS = 1024
WORTH_A_WORKER = 1 << 20  # pixels
# What a worker takes: for itself; for each pixel that it scores at once; and for each value that it holds.
WORKER_BYTES, SCORING_BYTES, VALUE_BYTES = 1 << 27, 256, 16
VOLUME_BYTES = 3 * 10**9  # that the workers take for large volumes, however many cores there are
MOST_SCORED_PIXELS = 1 << 22  # models take larger images in parts


def threads_and_processes(
    job: Job, tasks: Sequence[Task], on_gpu: bool, workers: int | None
) -> tuple[int, int]:
    """Unless `workers` is given, processes start only if there is work to share and memory for them."""
    if workers is not None:
        return workers, workers
    # torchrun sets PyTorch's thread count to 1, so there it is no guide.
    cores = machine.cores() if ranks.local_count() else min(machine.cores(), torch.get_num_threads())
    if not tasks or not may_start_processes() or not (forks() or _can_be_sent(job)):
        return cores, 0
    headers = [task.header for task in tasks]
    largest = max(headers, key=lambda header: header.pixels // len(header.sizes) * (job.slices(header) or 1))
    piece = max(math.prod(lengths(tile.padded)) for _, tile in job.parts(largest))
    scored = 0 if on_gpu and not job.finishes else min(piece, MOST_SCORED_PIXELS)
    needed = (
        WORKER_BYTES + SCORING_BYTES * scored + VALUE_BYTES * piece * (largest.bands + job.depth(largest))
    )
    solid = job.piecewise and job.slices(largest) and job.is_tiled(largest)
    processes = min(
        cores - on_gpu,  # one feeds the GPU
        sum(len(job.parts(header)) for header in headers[:cores]),
        sum(header.pixels for header in headers) // WORTH_A_WORKER,
        min(machine.free_memory(), VOLUME_BYTES if solid else math.inf) // needed,
    )
    # On the CPU, this process on all its threads is as quick as half as many workers.
    too_few = 0 if on_gpu else max(torch.get_num_threads() // 2, 1)
    return cores, int(processes) if processes > too_few else 0


def _can_be_sent(job: Job) -> bool:
    """A user's module may hold a lambda, or be of a local class."""
    try:
        pickle.dumps(job)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
