"""Timed work that takes more than one call. A fresh process imports this file, so it imports no peer."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

import torchtex


def gradient(work: Callable[[], Tensor], leaves: Sequence[Tensor], slope: Tensor) -> Tensor:
    """A forward and a backward pass. The result is the first leaf's gradient."""
    return torch.autograd.grad(work(), leaves, slope)[0]


def texton_labels(batch: Tensor, bank: nn.Module, centres: Tensor, models: Tensor, window: int) -> Tensor:
    """Haddad's first pipeline: filters, textons, χ² to each class, and the nearest class."""
    codes = torchtex.assign_textons(bank(batch), centres)
    return torchtex.window_distance(codes, models, window).min(1).indices


def fit_and_label(samples: Sequence[Tensor], batch: Tensor, recipe: str) -> Tensor:
    return torchtex.fit_samples(samples, recipe=recipe)(batch)


def scores(count: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    return count(*arguments).scores()


def dense_confusion(result: Tensor, truth: Tensor) -> Any:
    return torchtex.metrics.confusion_matrix(result, truth).matrix


def regions_of(strength: Tensor, regions: int) -> Tensor:
    return torchtex.region_hierarchy(strength).cut(regions=regions)


def listed(make: Callable[..., Iterable[Any]], *arguments: Any) -> list[Any]:
    return list(make(*arguments))


def saved_afresh(save: Callable[..., Any], *arguments: Any) -> None:
    """`save(*arguments, path)`, to a path that does not exist yet."""
    with TemporaryDirectory() as folder:
        save(*arguments, Path(folder, "saved"))


def paint(image: Tensor, mask: Tensor) -> Tensor:
    trainer = torchtex.Trainer([image])
    trainer.update([mask])
    return trainer.labels(0)
