"""Whether a device gives the CPU's labels with TF32 and autocast on or off, and never waits for the host."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.common import RESULTS, record
from benchmarks.speed import calls, inputs
from benchmarks.speed.cases.segmenting import texton_parts
from benchmarks.speed.table import Case
from benchmarks.speed.targets import PIPELINE

LEAST_AGREEMENT = 0.999
RECIPES = ("default", "haddad-brodatz-L4")


def labellers(at: Case) -> dict[str, Callable[[], Tensor]]:
    batch, parts = inputs.mosaic(at, 5), texton_parts(at)
    models = {recipe: inputs.model(5, recipe, at.device) for recipe in RECIPES}
    segmenters = {recipe: lambda model=model: model(batch) for recipe, model in models.items()}
    return {PIPELINE: lambda: calls.texton_labels(*parts), **segmenters}


def rows(at: Case) -> Iterator[dict[str, Any]]:
    references = labellers(Case(at.size, at.batch))
    for name, label in labellers(at).items():
        expected = references[name]()
        for tf32, autocast in product((False, True), repeat=2):
            with _tf32(tf32), torch.autocast(at.device, enabled=autocast):
                share = float((label().cpu() == expected).double().mean())
                waits = synchronises(label) if name == PIPELINE and at.device == "cuda" else None
            yield {
                "work": name,
                "TF32": tf32,
                "autocast": autocast,
                "same labels": share,
                "synchronises": waits,
            }


def synchronises(work: Callable[[], Any]) -> bool:
    """Whether PyTorch sees the host wait for the GPU during a call."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError as error:
        if "synchroniz" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode(before)
    return False


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32
    matmul.allow_tf32 = cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--output", type=Path, default=RESULTS, metavar="DIR")
    arguments = parser.parse_args(argv)
    found = list(rows(Case(batch=4, device=arguments.device)))
    record(f"precision-{arguments.device}", found, arguments.output)
    return any(row["same labels"] < LEAST_AGREEMENT or row["synchronises"] for row in found)


if __name__ == "__main__":
    sys.exit(main())
