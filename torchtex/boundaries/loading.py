"""Detectors from files, the shipped ones among them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from torchtex._arrays import Array
from torchtex._checks import check_choice
from torchtex.boundaries.cues import as_photographs
from torchtex.boundaries.deep import DeepDetector
from torchtex.boundaries.detector import BoundaryDetector
from torchtex.boundaries.learned import NetworkDetector
from torchtex.boundaries.logistic import LogisticDetector
from torchtex.boundaries.recipes import BOUNDARY_RECIPES, BoundaryRecipe, Cue
from torchtex.files.models import read_model

WEIGHTS = Path(__file__).parent / "weights"
MODELS: dict[str, Callable[[BoundaryRecipe], BoundaryDetector]] = {
    "logistic": LogisticDetector,
    "network": NetworkDetector,
    "deep": DeepDetector,
}


def detect_boundaries(batch: Array, *, recipe: str = "default") -> Tensor:
    """Grey or RGB images `(B, C, H, W)`, on any scale, to thin boundary strengths `(B, H, W)` in [0, 1].

    `recipe` is a name in `BOUNDARY_RECIPES`.
    """
    images = as_photographs(batch)
    return shipped_detector(recipe, images.device)(images)


def load_boundaries(source: str | os.PathLike[str] = "default") -> BoundaryDetector:
    """The shipped detector of a recipe's name, or one that `save` wrote to a file."""
    shipped = isinstance(source, str) and source in BOUNDARY_RECIPES
    path = WEIGHTS / f"{source}.safetensors" if shipped else source
    _, header, state = read_model(path)
    if "boundaries" not in header:
        raise ValueError(f"{path} is not a boundary detector; torchtex.load reads segmenters")
    cues = tuple(Cue(**cue) for cue in header["boundaries"]["cues"])
    detector = blank_detector(BoundaryRecipe(cues, header["boundaries"]["model"]))
    filters = {name: tensor for name, tensor in detector.state_dict().items() if ".descriptor." in name}
    detector.load_state_dict(filters | state)
    return detector


def blank_detector(recipe: BoundaryRecipe) -> BoundaryDetector:
    return MODELS[recipe.model](recipe).float()


def shipped_detector(recipe: str, device: torch.device) -> BoundaryDetector:
    """It is shared, so it must not be changed."""
    check_choice(recipe, "recipe", list(BOUNDARY_RECIPES))
    return _shipped(recipe, device)


@cache
def _shipped(recipe: str, device: torch.device) -> BoundaryDetector:
    with torch.inference_mode(False), torch.device("cpu"), torch.autocast("cpu", enabled=False):
        return load_boundaries(recipe).to(device)
