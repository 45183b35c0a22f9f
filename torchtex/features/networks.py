"""Pretrained networks by their timm names: finding the weights, checking them, and building the network.

A process keeps one copy of a network for each device. So a model holds only its name and digest, and is as
cheap to save, copy and send to a worker as any other.
"""

import hashlib
import math
import os
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from torchtex._precision import single_precision

WEIGHTS_VARIABLE = "TORCHTEX_WEIGHTS"  # names a file to use in place of the hub's
HUB_FILE = "model.safetensors"
USUAL_MEAN, USUAL_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's red, green and blue
DEPTH = 0.75  # of a transformer's blocks that are run: the last ones serve its training task, and add nothing
COARSEST = 16  # of a network's own pixels to a token: later stages have lost the place of things


class Outline(NamedTuple):
    """What is known of a network without its weights."""

    block: int  # the index of the one that is read
    depth: int  # of its tokens
    patch: int  # the side of a token in the network's own pixels


@cache
def outline(name: str) -> Outline:
    known = _timm().list_pretrained()
    if name not in known and name not in {tagged.partition(".")[0] for tagged in known}:
        near = " or ".join(get_close_matches(name, known, 2, cutoff=0))
        raise ValueError(f"network {name!r} is not one of timm.list_pretrained(); try {near}")
    with torch.random.fork_rng([]), torch.device("meta"):
        model = _timm().create_model(name)
    blocks = getattr(model, "feature_info", []) if hasattr(model, "forward_intermediates") else []
    fine = [index for index, block in enumerate(blocks) if block["reduction"] <= COARSEST]
    if not fine:
        raise ValueError(f"network {name!r} has no maps as fine as 1/{COARSEST} of its input; choose another")
    alike = [index for index in fine if blocks[index]["reduction"] == blocks[fine[-1]]["reduction"]]
    chosen = alike[math.ceil(DEPTH * len(alike)) - 1]
    return Outline(chosen, blocks[chosen]["num_chs"], blocks[chosen]["reduction"])


class Network(nn.Module):
    """Maps squares of standardised RGB `(N, 3, S, S)`, of any side, to tokens `(N, depth, side, side)`."""

    def __init__(self, model: Any, shape: Outline, side: int) -> None:
        super().__init__()
        self.model, self.block, self.pixels = model, shape.block, side * shape.patch
        # ImageNet's pixels, once standardised, as this network takes them.
        mean, spread = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        self.gain = nn.Buffer(torch.tensor(USUAL_SPREAD)[:, None, None] / spread)
        self.offset = nn.Buffer((torch.tensor(USUAL_MEAN)[:, None, None] - mean) / spread)

    def forward(self, squares: Tensor) -> Tensor:
        with torch.autocast(squares.device.type, enabled=False):
            images = interpolate(squares, self.pixels, mode="bicubic").to(self.gain.dtype)
            (tokens,) = self.model.forward_intermediates(
                images.mul_(self.gain).add_(self.offset),
                [self.block],
                stop_early=True,
                intermediates_only=True,
            )
            tokens = tokens.movedim(1, 3).to(squares.dtype)
            return layer_norm(tokens, tokens.shape[3:]).movedim(3, 1)


@cache
@single_precision()
@torch.inference_mode(False)
def shared_network(name: str, digest: str, side: int, device: torch.device) -> Network:
    """The network for squares of `side` tokens. It must not be changed."""
    timm, shape, path = _timm(), outline(name), _weights_file(name)
    check_digest(name, digest)
    size = {"img_size": side * shape.patch} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    with torch.random.fork_rng([]), torch.device("cpu"), torch.autocast("cpu", enabled=False):
        try:
            # Given no tensors at all, timm would download its own.
            source = {"state_dict": load_file(path) or {"nothing": torch.empty(0)}}
            model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **size)
        except (SafetensorError, RuntimeError, LookupError, AttributeError) as error:
            raise ValueError(
                f"{path} is damaged, or is not the weights of {name}; replace it by {_address(name)}"
            ) from error
        return Network(model, shape, side).eval().requires_grad_(False).to(device, _quickest_type(device))


def weights_digest(name: str) -> str:
    """The SHA-256 of the file that the network's weights come from, which is downloaded if need be."""
    path = _weights_file(name)
    return _digest(path, path.stat().st_size, path.stat().st_mtime_ns)


def check_digest(name: str, digest: str) -> None:
    if (found := weights_digest(name)) != digest:
        raise ValueError(
            f"the model needs the weights of {name} whose SHA-256 is {digest}, but {_weights_file(name)} "
            f"has {found}; set {WEIGHTS_VARIABLE} to the file that the model was made with"
        )


def _quickest_type(device: torch.device) -> torch.dtype:
    """bfloat16 is twice as quick or more where the hardware has it, and far slower where it has not."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _weights_file(name: str) -> Path:
    outline(name)  # which refuses an unknown one
    if named := os.environ.get(WEIGHTS_VARIABLE):
        if not (path := Path(named).expanduser()).is_file():
            raise ValueError(f"{WEIGHTS_VARIABLE} must name a file, got {named!r}; get {_address(name)}")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(kept := try_to_load_from_cache(_repository(name), HUB_FILE), str):
        return Path(kept)
    try:
        return Path(hf_hub_download(_repository(name), HUB_FILE))
    except Exception as error:  # of the hub's, its HTTP library's or the disk's
        raise OSError(
            f"could not download the weights of {name} ({type(error).__name__}); try again, or get "
            f"{_address(name)} on another machine and set {WEIGHTS_VARIABLE} to that file"
        ) from error


@cache
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _repository(name: str) -> str:
    return _timm().get_pretrained_cfg(name).hf_hub_id or f"timm/{name}"


def _address(name: str) -> str:
    return f"https://huggingface.co/{_repository(name)}/resolve/main/{HUB_FILE}"


def _timm() -> ModuleType:
    try:
        import timm
    except ImportError as error:
        raise ValueError(f"networks need an extra: pip install 'torchtex[deep]' ({error})") from None
    return timm
