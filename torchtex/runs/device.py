"""Scoring on a GPU. One process holds it, and workers hand it batches through shared memory."""

import copy
import math
import mmap
import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._tiles import round_up
from torchtex.runs.job import Arrays, Job, Scale, Tensors, score_stored, varied
from torchtex.runs.workers import Ask, forks

BATCH_VALUES = 1 << 24  # the most in a batch, or in its scores, unless one image has more
TRAY_BYTES = 5 * BATCH_VALUES  # so many floats, and room to spare

Form = tuple[tuple[int, ...], str]  # an array's shape and type
Parcel = Mapping[str, Form | np.ndarray]  # the forms of arrays on a tray, or arrays too large for it


class Device:
    """For many threads at once. They copy to and from pinned memory, and `feeder` only queues work."""

    def __init__(self, job: Job, device: torch.device, feeder: Executor) -> None:
        self.device, self.feeder, self.queues = device, feeder, device.type == "cuda"
        own = copy.deepcopy(job)
        self.moved = lru_cache(8)(lambda variant: varied(own, variant).to(device))

    def enter(self) -> None:
        """Each thread has its own current GPU, and pinning memory would start the first one's context."""
        if self.queues:
            torch.cuda.set_device(self.device)

    def score(self, variant: bytes, scale: Scale, images: Sequence[np.ndarray]) -> Tensors:
        self.enter()
        dtype = getattr(torch, images[0].dtype.name)
        batch = torch.empty(len(images), *images[0].shape, dtype=dtype, device="cpu", pin_memory=self.queues)
        np.stack(list(images), out=batch.numpy())
        scores, copied = self.feeder.submit(self._queue, variant, scale, batch).result()
        if copied:
            copied.synchronize()
        return scores

    def answer(self, tray: "Tray", question: tuple[bytes, Scale, Parcel]) -> Parcel:
        """The parent's side of `Tray.score`."""
        variant, scale, parcel = question
        scores = self.score(variant, scale, list(tray.open(parcel)["images"]))
        arrays = {name: tensor.numpy() for name, tensor in scores.items()}
        parcel = tray.reserve({name: (array.shape, array.dtype.name) for name, array in arrays.items()})
        for name, room in tray.open(parcel).items():
            room[...] = arrays[name]
        return parcel

    def _queue(self, variant: bytes, scale: Scale, batch: Tensor) -> tuple[Tensors, Any]:
        self.enter()
        scores = score_stored(self.moved(variant), batch.to(self.device, non_blocking=self.queues), scale)
        scores = {name: tensor.to("cpu", non_blocking=self.queues) for name, tensor in scores.items()}
        if not self.queues:
            return scores, None
        return scores, torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True))


class Tray:
    """Memory that a worker shares with the parent. It holds a batch, and then that batch's scores."""

    def __init__(self) -> None:
        # A nameless mapping takes no room in /dev/shm, which is small in containers, but only a fork inherits
        # it. A `RawArray` goes to a temporary file when /dev/shm is full.
        self.memory: Any = mmap.mmap(-1, TRAY_BYTES) if forks() else multiprocessing.RawArray("B", TRAY_BYTES)

    def score(self, ask: Ask, variant: bytes, scale: Scale, images: Sequence[np.ndarray]) -> Tensors:
        """`Device.score`, from a worker."""
        parcel = self.reserve({"images": ((len(images), *images[0].shape), images[0].dtype.name)})
        np.stack(list(images), out=self.open(parcel)["images"])
        scores = self.open(ask((variant, scale, parcel)))
        return {name: torch.from_numpy(array.copy()) for name, array in scores.items()}

    def reserve(self, forms: Mapping[str, Form]) -> Parcel:
        if sum(map(_room, forms.values())) <= len(self.memory):
            return forms
        return {name: np.empty(*form) for name, form in forms.items()}

    def open(self, parcel: Parcel) -> Arrays:
        arrays, offset = {}, 0
        for name, item in parcel.items():
            if isinstance(item, np.ndarray):
                arrays[name] = item
            else:
                arrays[name] = np.ndarray(*item, self.memory, offset)
                offset += _room(item)
        return arrays


def _room(form: Form) -> int:
    shape, dtype = form
    return round_up(math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE)
