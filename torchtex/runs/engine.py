"""Computing a job's results for a batch, so that a bad image or a full device spoils no other."""

import copy
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torchtex.runs.job import Job
from torchtex.runs.workers import Workers

Outcome = np.ndarray | str  # a result, or why there is none


class Engine:
    """Computes in the calling thread, on the CPU."""

    def __init__(self) -> None:
        self.most_values = math.inf  # in a batch; lowered when memory runs out

    def compute(self, job: Job, images: Sequence[np.ndarray]) -> list[Outcome]:
        """Images of one shape go as one batch. If that fails, each half is tried on its own."""
        values = len(images) * images[0].size
        if len(images) == 1 or values <= self.most_values:
            try:
                return list(self.attempt(job, images))
            except ValueError as error:
                if len(images) == 1:
                    return [str(error)]
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                self.most_values = min(self.most_values, values // 2)
            if len(images) == 1:
                return self.without_memory(job, images)
        half = len(images) // 2
        return self.compute(job, images[:half]) + self.compute(job, images[half:])

    def attempt(self, job: Job, images: Sequence[np.ndarray]) -> np.ndarray:
        scores = [tensor.numpy() for tensor in _score(job, torch.from_numpy(np.stack(images)))]
        return _finish(job, scores) if job.finishes else scores[0]

    def without_memory(self, job: Job, images: Sequence[np.ndarray]) -> list[Outcome]:
        return ["there is not enough memory for it"]


class DeviceEngine(Engine):
    """For many threads at once. One thread feeds the device, and `workers` finish what it has scored."""

    def __init__(self, device: torch.device, workers: Workers | None) -> None:
        super().__init__()
        self.device, self.workers = device, workers
        self.feeder = ThreadPoolExecutor(1, initializer=self.enter_device)
        self.moved = lru_cache(8)(lambda job: copy.deepcopy(job).to(device))

    def enter_device(self) -> None:
        """Each thread has its own current GPU, and pinning memory would start the first one's context."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def attempt(self, job: Job, images: Sequence[np.ndarray]) -> np.ndarray:
        on_gpu = self.device.type == "cuda"
        batch = torch.empty(
            len(images), *images[0].shape, dtype=torch.float32, device="cpu", pin_memory=on_gpu
        )
        np.stack(images, out=batch.numpy())
        tensors, copied = self.feeder.submit(self._queue, job, batch).result()
        if copied:
            copied.synchronize()
        scores = [tensor.numpy() for tensor in tensors]
        if not job.finishes:
            return scores[0]
        if self.workers:
            return self.workers.call(_finish, job, scores)
        return self.feeder.submit(_finish, job, scores).result()

    def without_memory(self, job: Job, images: Sequence[np.ndarray]) -> list[Outcome]:
        return self.feeder.submit(Engine().compute, job, images).result()

    def _queue(self, job: Job, batch: Tensor) -> tuple[list[Tensor], torch.cuda.Event | None]:
        """On a GPU this only queues the work and its copy to pinned memory; the event marks their end."""
        on_gpu = self.device.type == "cuda"
        scores = _score(self.moved(job), batch.to(self.device, non_blocking=on_gpu))
        tensors = [tensor.to("cpu", non_blocking=on_gpu) for tensor in scores]
        if not on_gpu:
            return tensors, None
        return tensors, torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True))


@torch.no_grad()
def _score(job: Job, batch: Tensor) -> list[Tensor]:
    with torch.autocast("cpu", enabled=False):  # a forked worker inherits its parent's
        return job.score(batch)


@torch.no_grad()
def _finish(job: Job, scores: Sequence[np.ndarray]) -> np.ndarray:
    return job.finish(*map(torch.from_numpy, scores)).numpy()


def _is_out_of_memory(error: Exception) -> bool:
    """The CPU's allocator and CUDA's libraries raise a plain `RuntimeError`."""
    phrases = "can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED"
    return isinstance(error, (MemoryError, torch.OutOfMemoryError)) or any(p in str(error) for p in phrases)
