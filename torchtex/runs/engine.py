"""Computing a job's results for a batch, so that a bad image or a full device spoils no other."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from torchtex.runs.job import Arrays, Job, Scale, Tensors, score_stored, varied

Outcome = Arrays | str  # an image's results, or why there are none
Scoring = Callable[[bytes, Scale, Sequence[np.ndarray]], Tensors]


class Engine:
    """A worker's or a thread's own."""

    def __init__(
        self, job: Job, on_device: Scoring | None = None, on_cpu: Callable[..., Any] = operator.call
    ) -> None:
        self.job, self.on_device, self.on_cpu = job, on_device, on_cpu
        self.variant = lru_cache(8)(partial(varied, job))
        self.most_values = math.inf  # in a batch; lowered when memory runs out

    def compute(self, variant: bytes, scale: Scale, images: Sequence[np.ndarray]) -> list[Outcome]:
        """Images of one shape and type go as one batch. If that fails, it is split and each part is tried.

        A device gets only powers of two, so that it meets few shapes, and its captured work is used again.
        """
        count, values = len(images), len(images) * images[0].size
        if count == 1 or (values <= self.most_values and not (self.on_device and count.bit_count() > 1)):
            try:
                return self._attempt(variant, scale, images)
            except ValueError as error:
                if count == 1:
                    return [str(error)]
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                self.most_values = min(self.most_values, values // 2)
            if count == 1 and self.on_device:
                return Engine(self.job, on_cpu=self.on_cpu).compute(variant, scale, images)
            if count == 1:
                return ["there is not enough memory for it"]
        split = power_of_two(count - 1)
        return self.compute(variant, scale, images[:split]) + self.compute(variant, scale, images[split:])

    def _attempt(self, variant: bytes, scale: Scale, images: Sequence[np.ndarray]) -> list[Outcome]:
        job = self.variant(variant)
        if self.on_device:
            results = self.on_device(variant, scale, images)
        else:
            stored = np.empty((len(images), *images[0].shape), images[0].dtype.name)
            results = self.on_cpu(score_stored, job, torch.from_numpy(np.stack(images, out=stored)), scale)
        if job.finishes:
            results = self.on_cpu(torch.no_grad()(job.finish), results)
        return [{name: tensor[i].numpy() for name, tensor in results.items()} for i in range(len(images))]


def power_of_two(most: int) -> int:
    """The greatest one up to `most`, and at least 1."""
    return 1 << max(most.bit_length() - 1, 0)


def _is_out_of_memory(error: Exception) -> bool:
    """The CPU's allocator and CUDA's libraries raise a plain `RuntimeError`."""
    phrases = "can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED"
    return isinstance(error, (MemoryError, torch.OutOfMemoryError)) or any(p in str(error) for p in phrases)
