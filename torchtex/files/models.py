"""Model files: safetensors, with a JSON header, a format version and a checksum in the metadata."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from torchtex.files.atomic import MARK, write_atomically

FORMAT_VERSION = 3


def write_model(path: str | os.PathLike[str], header: Mapping[str, Any], state: Mapping[str, Tensor]) -> None:
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
    metadata = {
        "format": "torchtex",
        "software": MARK,
        "format_version": str(FORMAT_VERSION),
        "model": json.dumps(header),
    }
    write_atomically(path, save(tensors, {**metadata, "sha256": _checksum(metadata["model"], tensors)}))


def read_model(path: str | os.PathLike[str]) -> tuple[int, dict[str, Any], dict[str, Tensor]]:
    """The file's format version, header and tensors."""
    Path(path).open("rb").close()  # so that a missing file raises the usual error
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged or is not a model file: {error}") from error
    if metadata.get("sha256") != _checksum(metadata.get("model", ""), tensors):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return int(metadata["format_version"]), json.loads(metadata["model"]), tensors


def _check_format(path: str | os.PathLike[str], metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != "torchtex":
        raise ValueError(f"{path} is not a torchtex model: its format is {metadata.get('format')!r}")
    if (version := metadata.get("format_version")) not in [str(n + 1) for n in range(FORMAT_VERSION)]:
        raise ValueError(
            f"{path} has format version {version}, but this torchtex reads up to {FORMAT_VERSION}; "
            "a newer file needs a newer torchtex"
        )


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
