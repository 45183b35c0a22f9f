"""The MATLAB files of the Berkeley Segmentation Data Set: truths, hierarchies and rows of label maps."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

Content = TypeVar("Content")


class BSDSTruth(NamedTuple):
    """One `(N, H, W)` layer per annotator: int64 regions and boolean boundaries."""

    segmentations: Tensor
    boundaries: Tensor


def read_bsds_truth(path: str | os.PathLike[str]) -> BSDSTruth:
    """The `groundTruth` variable of a `.mat` file."""

    def parse(variables: dict[str, Any]) -> BSDSTruth:
        people = _variable(variables, "groundTruth").ravel()
        regions, lines = (
            _label_maps([p[key].item() for p in people]) for key in ("Segmentation", "Boundaries")
        )
        return BSDSTruth(regions, lines != 0)

    return _read(path, parse)


def read_bsds_result(path: str | os.PathLike[str]) -> Tensor:
    """A `.mat` file's `ucm2` as float64 `(2H + 1, 2W + 1)`, or its `segs` as int64 `(S, H, W)`."""

    def parse(variables: dict[str, Any]) -> Tensor:
        content = _variable(variables, "ucm2", "segs")
        if "ucm2" not in variables:
            return _label_maps(content.ravel() if content.dtype == object else [content])
        if content.ndim != 2 or min(content.shape) < 3 or not all(side % 2 for side in content.shape):
            raise ValueError(f"ucm2 must have shape (2H + 1, 2W + 1), got {content.shape}")
        return torch.from_numpy(np.ascontiguousarray(content, np.float64))

    return _read(path, parse)


def _read(path: str | os.PathLike[str], parse: Callable[[dict[str, Any]], Content]) -> Content:
    from scipy.io import loadmat

    with Path(path).open("rb") as file:
        try:
            return parse(loadmat(file))
        except NotImplementedError as error:
            raise ValueError(f"cannot read {path}: it is a MATLAB 7.3 file; save it with -v7") from error
        except Exception as error:  # the decoder raises all sorts on damaged files
            raise ValueError(f"cannot read {path}: {error}") from error


def _variable(variables: dict[str, Any], *names: str) -> np.ndarray:
    for name in names:
        if name in variables:
            return variables[name]
    found = ", ".join(name for name in variables if not name.startswith("__")) or "none"
    raise ValueError(f"it has no variable called {' or '.join(names)}; its variables are {found}")


def _label_maps(maps: Any) -> Tensor:
    stack = np.stack(list(maps))
    if stack.ndim != 3 or (stack.dtype.kind == "f" and (stack % 1 != 0).any()):
        raise ValueError(
            f"label maps must be 2-D and hold whole numbers, got {stack.dtype} {stack.shape[1:]}"
        )
    return torch.from_numpy(np.ascontiguousarray(stack, np.int64))
